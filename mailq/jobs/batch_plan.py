"""The rerun rule: which job of a call is which member of its batch, and so what is to be done with it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Literal

from mailq.jobs.batch_members import Member, Status

# A status means that the job is left out, for a member that has that status.
Verdict = Literal["new", "requeued", "updated", "duplicate", "repeat", "ambiguous"] | Status
WRITTEN: tuple[Verdict, ...] = ("new", "requeued", "updated")
REPLACEABLE = ("waiting", "cancelled")


@dataclass
class Plan:
    """Jobs are known by their position in the call."""

    verdicts: list[Verdict]
    replaces: dict[int, str] = field(default_factory=dict)  # the id of the member whose place a job takes
    left_to: dict[int, str] = field(default_factory=dict)  # the id of the job that stands for one which is left out
    changed: list[int] = field(default_factory=list)  # the batch has other content for their targets
    dropped: list[str] = field(default_factory=list)  # ids of waiting members that the call no longer has
    interchangeable: list[str] = field(default_factory=list)  # waiting members, to be replaced all or none
    due: int | None = None  # the batch's time, if it has one
    moved: int = 0  # waiting members that were given a new time

    def having(self, *verdicts: Verdict) -> list[int]:
        return [position for position, verdict in enumerate(self.verdicts) if verdict in verdicts]

    def pair(self, position: int, member: Member, same_content: bool) -> None:
        self.left_to[position] = member.id
        if member.status == "cancelled" or (member.status == "waiting" and not same_content):
            self.verdicts[position] = "requeued" if member.status == "cancelled" else "updated"
            self.replaces[position] = member.id
        else:
            self.verdicts[position] = member.status


def make_plan(jobs: Sequence[Member], members: Iterable[Member]) -> Plan:
    plan = Plan(["new"] * len(jobs))
    by_content: dict[str, Member] = {}
    for member in members:
        if member.status != "cancelled" or member.content not in by_content:
            by_content[member.content] = member
    seen, unmatched = set(), []
    for position, job in enumerate(jobs):
        if job.content in seen:
            plan.verdicts[position] = "duplicate"
        elif same := by_content.pop(job.content, None):
            plan.pair(position, same, same_content=True)
        elif by_content:
            unmatched.append(position)
        seen.add(job.content)
    for positions, group in _groups(jobs, unmatched, list(by_content.values())):
        if not positions:
            plan.dropped += [member.id for member in group if member.status == "waiting"]
        else:
            plan.changed += positions
            _match_changed(plan, jobs, positions, group)
    return plan


def _match_changed(plan: Plan, jobs: Sequence[Member], positions: list[int], group: list[Member]) -> None:
    """Content can't tell which is which, so this goes ahead only where every pairing would come to the same."""
    waiting = [member for member in group if member.status == "waiting"]
    if all(member.status in REPLACEABLE for member in group) and (len(positions) >= len(group) or not waiting):
        for position, member in zip(positions, group, strict=False):
            plan.pair(position, member, same_content=False)
        plan.interchangeable += [member.id for member in waiting if len(positions) > 1]
    elif not any(member.status in REPLACEABLE for member in group) and _covered(jobs, positions, group):
        for position, member in zip(positions, cycle(group)):
            plan.pair(position, member, same_content=False)
    else:
        for position in positions:
            plan.verdicts[position] = "ambiguous"


def _covered(jobs: Sequence[Member], positions: list[int], group: list[Member]) -> bool:
    """No target is to get more jobs than it has had."""
    had = Counter(target for member in group for target in member.targets)
    return Counter(target for position in positions for target in jobs[position].targets) <= had


def _groups(
    jobs: Sequence[Member], positions: list[int], members: list[Member]
) -> Iterator[tuple[list[int], list[Member]]]:
    """The members that are linked by their targets, each time with the jobs that are linked to them."""
    if not members:
        return
    parents: dict[str, str] = {}

    def root(one: Member) -> str:
        return find(one.targets[0] if one.targets else one.content)

    def find(target: str) -> str:
        while (parent := parents.get(target, target)) != target:
            parents[target] = parents.get(parent, parent)
            target = parent
        return target

    for one in (*members, *(jobs[position] for position in positions)):
        for target in one.targets[1:]:
            parents[find(target)] = root(one)
    groups: dict[str, tuple[list[int], list[Member]]] = defaultdict(lambda: ([], []))
    for member in members:
        groups[root(member)][1].append(member)
    for position in positions:
        if group := groups.get(root(jobs[position])):
            group[0].append(position)
    yield from groups.values()
