"""What every operation is handed: the pool's daemons, found by name."""

import json
from typing import Any

import classad2
import htcondor2

from matchmaking.bridge.errors import BridgeError

# HTCondor leaves some control characters in strings unescaped.
_DECODER = json.JSONDecoder(strict=False)


class Session:
    """Finds daemons by query, since `Collector.locate` looks names up in the DNS."""

    def __init__(self, collector: str) -> None:
        self.address = collector
        self.collector = htcondor2.Collector(collector.split(","))

    def schedd_ad(self, name: str) -> Any:
        return self._find(htcondor2.AdType.Schedd, f"schedd {name}", Name=name)

    def schedd(self, name: str) -> Any:
        return htcondor2.Schedd(self.schedd_ad(name))

    def negotiator_ad(self) -> Any:
        return self._find(htcondor2.AdType.Negotiator, "negotiator")

    def startd_ad(self, machine: str) -> Any:
        return self._find(htcondor2.AdType.Startd, f"machine {machine}", Machine=machine)

    def _find(self, kind: Any, what: str, **wanted: str) -> Any:
        tests = [f"{name} == {classad2.quote(value)}" for name, value in wanted.items()]
        for ad in self.collector.query(kind, constraint=" && ".join(tests) or "true"):
            return ad
        raise BridgeError(f"The collector knows no {what}.")


def ad_json(ad: Any) -> dict[str, Any]:
    """In the form that `ClassAd.from_json` reads."""
    return dict(_DECODER.decode(ad.printJson()))
