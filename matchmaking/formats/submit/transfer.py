"""The rule for the executable, the folder and the input files."""

import posixpath
from collections import Counter
from difflib import get_close_matches

from matchmaking.classad import ClassAd
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit.description import Description
from matchmaking.formats.submit.inputs import DECIDING_KEYS, NO_FILE, Inputs
from matchmaking.formats.submit.rules import Attributes, custom_attributes
from matchmaking.formats.submit.setting import Setting
from matchmaking.formats.submit.workspace import absolute

_COMMAND_OF_ROLE = {"executable": "executable", "stdin": "input", "input": "transfer_input_files"}
_SWITCHES = {
    "transfer_executable": "TransferExecutable",
    "transfer_input": "TransferIn",
    "preserve_relative_paths": "PreserveRelativePaths",
}


class Transfers:
    """Checks that each job's files are there, and gathers them for the whole submission."""

    def __init__(self, description: Description, end: Place) -> None:
        self._description = description
        self._end = end
        self._asked_as: dict[str, str] = {}
        self.sources: set[str] = set()

    def rule(self, description: Description) -> Attributes:
        attributes = _input_files(description)
        in_place = attributes["ShouldTransferFiles"] == "NO"
        if in_place and description.workspace.flat:
            return attributes | self._on_shared_storage()
        attributes |= {"Iwd": _folder(description), **self._program()}
        attributes["SubmitFolder"] = description.workspace.folder
        for command, attribute in _SWITCHES.items():
            if setting := description.get(command):
                attributes.setdefault(attribute, setting.boolean())
        job = ClassAd(attributes)
        job.update(custom_attributes(description, DECIDING_KEYS.__contains__))
        inputs = Inputs(job, description.workspace)
        self._report(inputs)
        if in_place:
            return attributes | {"DiskUsage": 1}
        self.sources.update(file.source_path_in_manifest for file in inputs.files.values())
        return attributes | {"DiskUsage": max(1, -(-inputs.bytes // 1024))}

    def _on_shared_storage(self) -> Attributes:
        """From the browser, which has no folder of its own and cannot see the files."""
        commands = ("initialdir", "executable", "should_transfer_files")
        folder, program, mode = map(self._description.get, commands)
        if program is None:
            raise FormatError(self._end, _no_executable(self._description))
        if folder is None or not posixpath.isabs(folder.text):
            message = "with should_transfer_files = NO, give the job's whole path as initialdir"
            raise FormatError((folder or mode or program).place, message)
        return {"Iwd": folder.text, "Cmd": absolute(folder.text, program.text), "DiskUsage": 1}

    def _program(self) -> Attributes:
        description, workspace = self._description, self._description.workspace
        in_image = description.get("docker_image") or description.get("container_image")
        program, wanted = description.get("executable"), description.get("transfer_executable")
        if program is None:
            if in_image:
                return {"Cmd": "", "TransferExecutable": False}
            raise FormatError(self._end, _no_executable(description))
        # Unlike the inputs, the executable is not looked for in initialdir.
        path = absolute(workspace.folder, program.text)
        if wanted and not wanted.boolean():
            return {"Cmd": program.text}
        if posixpath.isabs(program.text) and (
            (in_image and not wanted) or (workspace.flat and not workspace.find(path))
        ):
            return {"Cmd": program.text, "TransferExecutable": False}
        return {"Cmd": path}

    def _report(self, inputs: Inputs) -> None:
        report = self._description.report
        report.spend(inputs.looked_at, self._end)
        for problem in inputs.problems:
            setting = self._description.get(_COMMAND_OF_ROLE[problem.role])
            place = setting.place if setting else self._end
            message = f"the {problem.role.replace('stdin', 'standard input')} {problem.message}"
            if (problem.role, problem.topic) == ("executable", "missing"):
                raise FormatError(place, message)
            notices = report.refusals if problem.blocks else report.warnings
            notices.add(place, message, problem.topic)
        for source, path in inputs.asked_as:
            if (other := self._asked_as.setdefault(source, path)) != path:
                message = f"one upload cannot be both {other} and {path}; use `poolweb submit`"
                report.refusals.add(self._end, message, "ambiguous")


def log(description: Description) -> Attributes:
    setting = description.get("log")
    if setting and description.workspace.flat:
        message = (
            f"{setting.name} is written only by `poolweb fetch`; the job's page has its events"
        )
        description.report.warnings.add(setting.place, message)
    return {"UserLog": absolute(_folder(description), setting.text)} if setting else {}


def _folder(description: Description) -> str:
    workspace, setting = description.workspace, description.get("initialdir")
    if setting is None:
        return workspace.folder
    path = absolute(workspace.folder, setting.text)
    if not workspace.flat and not ((found := workspace.find(path)) and found[1].is_dir):
        raise setting.error("there is no such folder")
    return path


def _input_files(description: Description) -> Attributes:
    stdin, listed = description.get("input"), description.get("transfer_input_files")
    attributes: Attributes = {
        "In": stdin.text if stdin else NO_FILE,
        "ShouldTransferFiles": _transfer_mode(description, listed),
    }
    # Unlike in HTCondor, files travel unless the submit file says otherwise.
    mode = attributes["ShouldTransferFiles"] if description.get("should_transfer_files") else "YES"
    if mode == "NO" or (mode == "IF_NEEDED" and not description.workspace.flat):
        attributes["MayRunInPlace"] = True
    _check_outputs(description)
    if listed:
        attributes["TransferInput"] = listed.file_list()
    return attributes


def _check_outputs(description: Description) -> None:
    report = description.report
    if (remaps := description.get("transfer_output_remaps")) and "://" in remaps.text:
        report.refusals.add(remaps.place, "outputs cannot be sent to a URL")
    listed, keeps = map(description.get, ("transfer_output_files", "preserve_relative_paths"))
    if listed is None or (keeps and keeps.boolean()):
        return
    paths = [path for path in dict.fromkeys(listed.file_list().split(",")) if path[-1:] != "/"]
    cure = "set preserve_relative_paths = true"
    for name, count in Counter(map(posixpath.basename, paths)).most_common(1):
        if count > 1:
            report.refusals.add(listed.place, f"{count} outputs would come back as {name}; {cure}")
    when = description.get("when_to_transfer_output")
    if when and when.transfer_time() == "ON_EXIT_OR_EVICT" and "/" in listed.text:
        message = f"after an eviction these would be restored without their folders; {cure}"
        report.warnings.add(listed.place, message)


def _transfer_mode(description: Description, listed: Setting | None) -> str:
    setting = description.get("should_transfer_files")
    if setting is None:
        return "IF_NEEDED"
    mode = setting.transfer_mode()
    when = description.get("when_to_transfer_output")
    if mode == "IF_NEEDED" and when and when.transfer_time() == "ON_EXIT_OR_EVICT":
        raise when.error(f"this needs {setting.name} = YES")
    if mode == "NO" and (other := listed or when or description.get("transfer_output_files")):
        raise other.error(f"this contradicts {setting.name} = NO")
    return mode


def _no_executable(description: Description) -> str:
    near = get_close_matches("executable", description.origins.keys() - {"executable"}, n=1)
    return "no executable is given" + (f"; is {near[0]} a misspelling?" if near else "")
