"""The rules of who may decide an approval, under random changes of every kind."""

import contextlib
import copy
import random
from datetime import UTC, datetime, timedelta

import msgspec

from engine_service.core.faults import Fault
from engine_service.core.panel import Amendments, Change, Escalation, Panel
from engine_service.core.people import Directory

MEMBERS, GROUPS = list("abcdefg"), ["group:x", "group:y"]
START = datetime(2030, 1, 1, tzinfo=UTC)


def panel_of(named, quorum=1, stand_ins=(), **groups):
    groups = {f"group:{name}": list(members) for name, members in groups.items()}
    directory = Directory(dict.fromkeys(MEMBERS, True), groups, dict(stand_ins))
    return Panel(named.split(), quorum, [], [], Amendments(), directory)


def vote(panel, member):
    """As the engine does it: the statement counts whoever is named, and others are admitted."""
    if member in panel.voters or member not in panel.directory.approvers:
        return False
    if member not in panel.eligible:
        if member not in panel.open_votes:
            return False
        panel.admit(member, START)
    panel.voters.append(member)
    return True


def test_a_stand_in_with_a_vote_of_their_own_casts_only_that():
    panel = panel_of("a b c", 3, {"a": "b"})
    assert vote(panel, "b")
    assert (panel.open_votes, panel.is_stuck) == ({"a": "a", "c": "c"}, False)


def test_one_who_stands_in_for_two_casts_one_vote():
    panel = panel_of("a b", 2, {"a": "c", "b": "c"})
    assert vote(panel, "c")
    assert (panel.open_votes, panel.amendments.voted_for) == ({"b": "b"}, {"c": "a"})


def test_chains_and_circles_of_stand_ins_reach_one_step():
    assert panel_of("a", 1, {"a": "b", "b": "c", "c": "a"}).open_votes == {"a": "a", "b": "a"}


def test_one_who_is_taken_off_comes_back_by_no_group_escalation_or_standing_in():
    panel = panel_of("group:x", 1, {"b": "a"}, x="ab")
    panel.amendments.escalations.append(Escalation(START, ["a"]))
    panel.reassign(Change("reassigned", START, ["a"], ["c"], "g"))
    panel.escalate(START)
    assert panel.open_votes == {"b": "b", "c": "c"}
    panel.reassign(Change("reassigned", START, [], ["a"], "g"))
    assert panel.open_votes["a"] == "a"


def test_an_admin_gets_no_vote_by_bringing_back_one_whom_they_stand_in_for():
    panel = panel_of("group:x", 1, {"a": "g"}, x="ab")
    panel.reassign(Change("reassigned", START, ["a"], ["c"], "f"))
    panel.reassign(Change("reassigned", START, [], ["a"], "g"))
    assert panel.open_votes == {"a": "a", "b": "b", "c": "c"}


class Story:
    """One approval's life. It keeps its own account of who must have no vote."""

    def __init__(self, seed):
        self.chance, self.now = random.Random(seed), START
        escalations = [Escalation(START + timedelta(days), self.names()) for days in (1, 2)]
        authors, quorum = self.some(MEMBERS, 2), self.chance.randint(1, 4)
        self.panel = Panel([], quorum, [], authors, Amendments(escalations), Directory({}))
        self.reorganise()
        self.panel.add(self.names())
        self.shut_out, self.taken_off = set(authors), set()
        # Each vote: who cast it, and whose it was.
        self.votes = []

    def some(self, names, most):
        return self.chance.sample(names, self.chance.randint(0, min(most, len(names))))

    def names(self):
        return self.some(MEMBERS + GROUPS, 4)

    def reorganise(self):
        approvers = self.chance.sample(MEMBERS, self.chance.randint(4, 7))
        stand_ins = {
            name: self.chance.choice([each for each in MEMBERS if each != name])
            for name in self.some(approvers, 7)
        }
        groups = {name: self.some(approvers, 4) for name in GROUPS}
        self.panel.directory = Directory(dict.fromkeys(approvers, True), groups, stand_ins)

    def let_a_day_pass(self):
        self.now += timedelta(days=1)
        self.panel.escalate(self.now)

    def vote(self):
        panel = self.panel
        stand_ins = [name for name, owner in panel.open_votes.items() if name != owner]
        member = self.chance.choice(MEMBERS + 5 * stand_ins)
        offered, asked = panel.open_votes.get(member), list(panel.eligible)
        assert vote(panel, member) == bool(offered), "the statement and the inbox disagree"
        if offered:
            self.votes.append((member, owner := panel.amendments.voted_for.get(member, member)))
            assert owner == offered
            assert member in (owner, panel.directory.stand_ins.get(owner))
            assert any(owner in panel.directory.approvers_named(name) for name in asked)
            assert {member, owner}.isdisjoint(self.shut_out | self.taken_off)

    def reassign(self):
        admin, panel = self.chance.choice(MEMBERS), copy.deepcopy(self.panel)
        added = self.some(MEMBERS + GROUPS, 2)
        removed = [
            name for name in self.some(panel.eligible + panel.listed, 2) if name not in added
        ]
        with contextlib.suppress(Fault):
            if added and panel.reassign(Change("reassigned", self.now, removed, added, admin)):
                assert admin not in panel.open_votes or admin in self.panel.open_votes
                assert self.panel.is_stuck or not panel.is_stuck
                assert not panel.reassign(Change("reassigned", self.now, removed, added, admin))
                self.panel, self.taken_off = panel, self.taken_off.union(removed).difference(added)

    def move(self):
        if not self.panel.has_had_a_say(mover := self.chance.choice(MEMBERS)):
            self.panel.shut_out([mover], mover, "", self.now)
            self.shut_out.add(mover)

    def store(self):
        stored = msgspec.json.encode(self.panel.amendments)
        self.panel.amendments = msgspec.json.decode(stored, type=Amendments)

    def check(self):
        panel, people = self.panel, [name for each in self.votes for name in set(each)]
        assert len(people) == len(set(people)), "someone has had a part in two votes"
        for member in panel.open_votes:
            assert set(panel.directory.names_that_reach(member)) & set(panel.eligible)

        # It is stuck exactly if it fails even when all wait for the escalations, and then approve.
        best = copy.deepcopy(panel)
        best.escalate(START + timedelta(days=2))
        for member, owner in best.open_votes.items():
            assert member != owner or vote(best, member)
        assert not best.open_votes
        assert panel.is_stuck == (len(best.voters) < panel.quorum)


def test_no_order_of_votes_and_changes_gives_anyone_a_vote_too_many():
    by_stand_ins = 0
    for seed in range(150):
        story = Story(seed)
        events = [story.reorganise, story.let_a_day_pass, story.move, story.store]
        for _ in range(20):
            story.chance.choice([*events, *[story.vote, story.reassign] * 4])()
            story.check()
        by_stand_ins += sum(member != owner for member, owner in story.votes)
    assert by_stand_ins > 30
