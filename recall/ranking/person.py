"""Choose what a context tells of a person: facts from their profile, and quotes from their conversations.

`compose` shows the steps. The constants were chosen on BEAM and on the stories in `benchmarks/person`.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from uuid import UUID

from recall.embedders import Vectors
from recall.ranking import wording
from recall.ranking.candidates import Candidate, Rules, Step
from recall.ranking.query import QueryAnalysis
from recall.ranking.quotes import SHORT_TURN, USUAL_QUOTE, best_span, without_closing_request
from recall.ranking.said import FILLER, UNREAD, Said
from recall.ranking.scoring import Score, Section
from recall.ranking.selection import Miss, Selection, select
from recall.ranking.wording import Intent
from recall.sentences import Span

SHORTLIST = 50
ALWAYS = ("safety", "instruction")
"""Facts of these categories reach every recall, in this order."""
PROFILE_SHARE = 0.6
"""The profile takes at most this share of the budget, unless the query asks for the profile."""
SUMMARY_SHARE = 0.5
"""A summary takes at most this share of what the results and the profile leave of the budget."""
RELEVANT_FACTS = 5
SHARE_OF_BEST_QUOTE = 0.5
LONG_QUOTES, LONG_QUOTE = 2, 600
"""The best few turns are quoted at greater length."""
LABEL_TOKENS, DATE_TOKENS = 2, 6
"""A line's speaker costs this many tokens, and its date that many."""
ROOM_FOR_A_CUT = 40
"""With fewer tokens left, no quote is cut from a long answer. Cutting is slow, and it would seldom fit."""
STATEMENTS_FOLLOWED, CHANGES_EACH = 4, 2
BRIEF_CHANGE = 160
"""A longer sentence with a word such as "actually" is seldom a correction."""
REPEATED_SESSION = 0.97
"""In an overview, each further quote from one session counts for this much of the one before."""
DECISION_BONUS = 0.12
OVERVIEW_SEEDS = 2
OVERVIEW_ROLE_POWER = 0.5
"""An overview also needs the assistant's conclusions, so the cut to an assistant's turn is milder."""
EXACT_MATCH = 0.97
SHORT_REPLY = 60


@dataclass(frozen=True, kw_only=True)
class Person:
    """Everything that `compose` needs besides the scores."""

    query: Vectors | None
    weights: Mapping[str, float]
    """These are the weights of the query's terms."""
    query_terms: frozenset[str]
    count_tokens: Callable[[str], int]
    budget: int
    quotes_more: bool
    """Whether turns are quoted beyond the results. A recall over the whole tenant is of no one person."""


def shortlist(selection: Selection, reading: QueryAnalysis) -> list[Score]:
    """Return the turns and facts whose `said` must be filled in for `compose`."""
    turns = [each for each in selection.qualified if each.candidate.turn][: SHORTLIST + len(selection.hits)]
    others = [
        each
        for each in selection.scores
        if each.candidate.fact
        or (each.candidate.turn and each.candidate.may_follow_up)
        or (each.candidate.turn and reading.intent is Intent.OVERVIEW)
    ]
    chosen = (*turns, *(each for each in selection.hits if each.candidate.turn), *others)
    return list({id(each): each for each in chosen if not each.candidate.is_left_out}.values())


def compose(selection: Selection, reading: QueryAnalysis, rules: Rules, person: Person) -> Selection:
    """Drop the turns that add nothing, and fill the person's budget with facts and quotes."""
    known = [each for each in selection.scores if each.said is not UNREAD]
    turns = [each for each in known if each.candidate.turn]
    if rules.threshold is None and Step.ECHOES in rules.steps:
        echoes = set(map(id, turns if wording.is_courtesy(reading.subject) else _echoes(turns, person)))
        for each in turns:
            each.candidate.is_echo = id(each) in echoes
        if exact := next((each for each in turns if _is_exact_echo(each.candidate)), None):
            exact.candidate.is_echo, exact.quote = False, (0, 0)
        selection = select(selection.scores, reading, rules)
    allowed = [each for each in known if _is_allowed(each, rules)]
    turns = [each for each in allowed if each.candidate.turn]
    results = [it for it in selection.hits if it.said is not UNREAD and it.quote is None]

    page = _Page(person, reading, room=person.budget)
    for each in results:
        page.add(each, Section.RESULT, always=True)
    if not person.quotes_more:
        return selection
    lines = [each for each in allowed if each.candidate.fact == Section.SUMMARY]
    allowed = [each for each in allowed if each.candidate.fact != Section.SUMMARY]
    facts = page.add_profile(_profile(allowed, reading, rules) if Step.PROFILE in rules.steps else [])
    page.add_summary(lines)
    if reading.intent is Intent.OVERVIEW and Step.OVERVIEW in rules.steps:
        quotes = _overview(turns)
    else:
        quotes = _relevant([each for each in selection.qualified if each.said is not UNREAD])
    statements = [each for each in (*results, *quotes) if _is_users(each.candidate)][:STATEMENTS_FOLLOWED]
    if Step.CHANGES in rules.steps:
        for each in _later_changes([*statements, *facts], allowed, rules):
            page.add(each, Section.PROFILE if each.candidate.fact else Section.QUOTE)
    for each in quotes if Step.QUOTES in rules.steps else ():
        page.add(each, Section.QUOTE)
    corrections = {each.said.turn_id: each for each in allowed if each.said.is_corrected}
    for each in list(page.added):
        if each.candidate.turn and (correction := corrections.get(each.said.turn_id)):
            each.changed = True
            page.add(correction, Section.PROFILE, always=True)
    extras = [each for each in page.added if each.section is not Section.RESULT]
    return selection.with_extras(extras, passed_over=page.refused)


@dataclass
class _Page:
    """The lines that the context will hold of the person, and the tokens that are left for more."""

    person: Person
    reading: QueryAnalysis
    room: int
    added: list[Score] = field(default_factory=list)
    lines: str = ""
    """The lines so far. A NUL ends each, since no stored text has one."""
    turns: set[object] = field(default_factory=set)
    days: set[date] = field(default_factory=set)
    refused: dict[UUID, Miss] = field(default_factory=dict)

    def add_profile(self, facts: Sequence[Score]) -> list[Score]:
        share = 1.0 if self.reading.intent is Intent.PROFILE else PROFILE_SHARE
        return self._add_all(facts, Section.PROFILE, kept_back=self.room - int(share * self.person.budget))

    def add_summary(self, lines: Sequence[Score]) -> None:
        """Add the lines that match the query best."""
        best_first = sorted(lines, key=lambda each: -each.match)
        self._add_all(best_first, Section.SUMMARY, kept_back=int((1 - SUMMARY_SHARE) * self.room))

    def _add_all(self, scores: Sequence[Score], section: Section, *, kept_back: int) -> list[Score]:
        """Add those that fit while `kept_back` tokens stay free for later sections, and return them."""
        kept_back = max(0, kept_back)
        self.room -= kept_back
        added = [each for each in scores if self.add(each, section)]
        self.room += kept_back
        return added

    def add(self, score: Score, section: Section, *, always: bool = False) -> bool:
        """Add a line, unless it does not fit or the page says the same already."""
        said, turn = score.said, score.candidate.turn
        place = (said.session, turn.position) if turn and said.session else score.candidate.passage_id
        is_long_answer = turn and turn.is_assistants and len(said.text) > SHORT_TURN
        least = (
            ROOM_FOR_A_CUT if is_long_answer and self.reading.intent is not Intent.OVERVIEW else DATE_TOKENS
        )
        if score.quote or (not always and (self.room <= least or place in self.turns)):
            self.refused[score.candidate.chunk_id] = Miss.NO_ROOM
            return False
        start, end = self._span(score) if turn else (0, len(said.text))
        line = said.text[start:end]
        day = score.candidate.occurred_at.date() if turn else None
        cost = self.person.count_tokens(line) + LABEL_TOKENS + DATE_TOKENS * (day not in self.days)
        is_repeat = score.candidate.fact not in ALWAYS and line in self.lines
        if not always and (cost > self.room or is_repeat):
            self.refused[score.candidate.chunk_id] = Miss.ALREADY_SAID if is_repeat else Miss.NO_ROOM
            return False
        score.section, score.quote = section, (start, end)
        self.room -= cost
        self.added.append(score)
        self.lines += f"{line}\0"
        self.turns.add(place)
        self.days.update([day] if day else [])
        return True

    def _span(self, score: Score) -> Span:
        said, person = score.said, self.person
        if _is_users(score.candidate):
            length = USUAL_QUOTE if len(self.added) < 2 * LONG_QUOTES else 0
        else:
            is_asked_for = self.reading.intent is Intent.ASSISTANT and len(self.added) < LONG_QUOTES
            length = LONG_QUOTE if is_asked_for else USUAL_QUOTE
        if self.reading.intent is Intent.OVERVIEW:
            length = 0  # One sentence from each of many turns tells more of a whole than a few long quotes.
        if _is_users(score.candidate) and said.change and len(said.change) <= BRIEF_CHANGE:
            length = USUAL_QUOTE  # The change itself must not be cut off.
        span = 0, len(said.text)
        if len(said.text) > max(length, SHORT_TURN):
            window = said.best_window(person.query)
            span = best_span(said.sentences, weights=person.weights, window=window, length=length)
        return without_closing_request(said.text, span) if self.reading.intent is Intent.OVERVIEW else span


def _is_exact_echo(candidate: Candidate) -> bool:
    """A search for a turn's very words still finds that turn as a result, though it is not worth quoting."""
    is_exact = (candidate.similarity or 0.0) >= EXACT_MATCH or candidate.identified
    return candidate.is_echo and is_exact


def _is_users(candidate: Candidate) -> bool:
    return candidate.turn is not None and not candidate.turn.is_assistants


def _is_allowed(score: Score, rules: Rules) -> bool:
    candidate = score.candidate
    reaches = rules.threshold is None or (candidate.similarity or -1.0) >= rules.threshold
    return reaches and not (candidate.is_left_out or candidate.is_echo)


def _echoes(turns: Sequence[Score], person: Person) -> Iterator[Score]:
    """Find earlier askings of the query, replies that knew nothing, and turns that a later one repeats.

    A repeat has the very same terms, since "the budget is 55k" and "is 40k" are near in meaning and differ.
    """
    asked = person.query_terms - FILLER
    later: dict[object, list[Said]] = {}
    for score in sorted(turns, key=lambda each: each.candidate.when, reverse=True):
        said, turn = score.said, score.candidate.turn
        assert turn
        if turn.is_assistants:
            if said.is_empty_reply:
                yield score
        elif said.is_courtesy or _only_asks(said, asked):
            yield score
        elif said.content:
            alike = later.setdefault((said.content, turn.role, turn.speaker), [])
            if any(each.is_all_questions == said.is_all_questions for each in alike):
                yield score
            alike.append(said)


def _only_asks(said: Said, asked: frozenset[str]) -> bool:
    """Return whether a turn is the query's own question, and says nothing else."""
    if not (said.content <= asked and 3 * len(said.content) >= 2 * len(asked)) or "ask" in asked:
        return False
    return said.is_all_questions


def _profile(scores: Sequence[Score], reading: QueryAnalysis, rules: Rules) -> list[Score]:
    """Return the facts that always count, and then those that bear on the query."""
    oldest_first = sorted(
        (each for each in scores if each.candidate.fact), key=lambda each: each.candidate.when
    )
    latest_of_each = {each.said.content or id(each): each for each in oldest_first}
    facts = sorted(latest_of_each.values(), key=lambda each: -each.match)
    always = [each for category in ALWAYS for each in facts if each.candidate.fact == category]
    others = [each for each in facts if each.candidate.fact not in ALWAYS]
    if reading.intent is Intent.PROFILE:
        return always + sorted(others, key=lambda each: each.candidate.when, reverse=True)
    needed = {"preference": rules.floor - (rules.knee - rules.floor) / 2, "private": rules.knee}
    answers = wording.answers_to(reading.subject)
    relevant = [
        each
        for each in others
        if each.match > needed.get(each.candidate.fact or "", rules.floor)
        or (each.candidate.fact != "private" and any(it.search(each.said.text) for it in answers))
    ]
    return always + relevant[:RELEVANT_FACTS]


def _relevant(qualified: Sequence[Score]) -> list[Score]:
    """Return the turns that are worth quoting. The list is short when little is relevant."""
    turns = sorted((each for each in qualified if each.candidate.turn), key=lambda each: -each.relevance)
    return [each for each in turns if each.date or each.relevance >= SHARE_OF_BEST_QUOTE * turns[0].relevance]


def _overview(turns: Sequence[Score]) -> list[Score]:
    """Return the key statements on the query's subject, spread over the sessions and with the latest first.

    A broad query shares few words with them, so they are also compared with the turns that match it best.
    """
    seeds = [each.said for each in sorted(turns, key=lambda each: -each.match)[:OVERVIEW_SEEDS]]
    worths: dict[int, float] = {}
    sessions: dict[UUID | None, float] = {}
    for each in turns:
        said = each.said
        worth = worths[id(each)] = max(each.match, 0.8 * max(said.cosine(seed) for seed in seeds))
        sessions[said.session] = max(sessions.get(said.session, 0.0), worth)
    for each in turns:
        said = each.said
        worth = (2 * worths[id(each)] + sessions[said.session]) / 3 if said.session else worths[id(each)]
        if _is_users(each.candidate) and said.records_decision:
            # "Let's go with the second one" takes its subject from its session.
            worth = max(worth, 0.7 * sessions[said.session] if said.session else 0.0) + DECISION_BONUS
        worths[id(each)] = worth * each.role**OVERVIEW_ROLE_POWER

    taken: Counter[UUID | None] = Counter()
    for each in sorted(turns, key=lambda each: -worths[id(each)]):
        worths[id(each)] *= REPEATED_SESSION ** taken[each.said.session]
        taken[each.said.session] += 1
    least = 0.35 * max(worths.values(), default=0.0)
    ranked = sorted((each for each in turns if worths[id(each)] >= least), key=lambda each: -worths[id(each)])
    statements = [each for each in ranked if _is_users(each.candidate)]
    latest = sorted(statements, key=lambda each: each.candidate.when, reverse=True)[:3]
    return [each for said in (*latest, *ranked) for each in (said, *_confirmation(said, turns))]


def _confirmation(score: Score, turns: Sequence[Score]) -> list[Score]:
    """Return the short reply to a short decision, which often names what "the second one" was."""
    said, turn = score.said, score.candidate.turn
    if not (turn and said.session and len(said.text) <= SHORT_REPLY and said.records_decision):
        return []
    reply_at = (said.session, (turn.position or 0) + 1)
    return [
        each
        for each in turns
        if each.candidate.turn
        and (each.said.session, each.candidate.turn.position) == reply_at
        and len(each.said.text) <= SHORT_REPLY
    ]


def _later_changes(statements: Sequence[Score], known: Sequence[Score], rules: Rules) -> Iterator[Score]:
    """Find the later turns and facts that announce a change to these statements, and mark the statements."""
    own = [each for each in known if _is_users(each.candidate) or each.candidate.fact in ALWAYS]
    changes = [each for each in own if each.said.change]
    for statement in statements:
        said = statement.said
        related = [
            each
            for each in changes
            if each.candidate.when > statement.candidate.when
            and said.text not in each.said.text
            and _is_about(each.said, said, rules)
        ]
        statement.changed = any(_replaces(each.said, said, rules) for each in related)
        yield from sorted(related, key=lambda each: each.candidate.when, reverse=True)[:CHANGES_EACH]


def _is_about(later: Said, earlier: Said, rules: Rules) -> bool:
    """Return whether a change may concern an earlier statement, so that the two are given together."""
    if _replaces(later, earlier, rules):
        return True
    is_brief = len(later.text) <= BRIEF_CHANGE
    return earlier.cosine(later) >= (rules.floor if is_brief else (rules.knee + 1) / 2)


def _replaces(later: Said, earlier: Said, rules: Rules) -> bool:
    """Return whether a change so clearly concerns a statement that the statement is marked."""
    if len(later.change) > BRIEF_CHANGE or earlier.is_all_questions:
        return False
    if later.changed_subjects and not later.changed_subjects.isdisjoint(earlier.subjects):
        return True
    shared = earlier.content & later.change_terms
    return 3 * len(shared) >= len(earlier.content) and earlier.cosine(later) >= rules.knee
