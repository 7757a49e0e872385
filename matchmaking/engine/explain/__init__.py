"""One idle job against every slot, with no cycle. docs/reference/explanations.md tells it in prose.

report    what an explanation holds
case      the job, the slots, and what each step of the funnel leaves
tables    each clause that fails somewhere, counted
evidence  what one slot and the job hold under the names that a clause reads
edits     changes to the job that might help
changes   those of them that do
analysis  the way in
"""

from matchmaking.engine.explain.analysis import analyse
from matchmaking.engine.explain.report import Analysis, Explanation, Rival

__all__ = ["Analysis", "Explanation", "Rival", "analyse"]
