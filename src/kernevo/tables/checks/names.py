"""What a column's name says of its role."""

import re

#: From the largest unit to the smallest.
CALENDAR_PARTS = ("year", "month", "day", "hour")

_TIME = re.compile(
    r"(t|ts|dt|ym|time|timestamp|datetime|epoch|date|created|updated|second|minute|hour|day|week|month|quarter|year"
    r"|period|step|timestep|tick|cycle|iteration|datum|zeit|tag|woche|monat|jahr|jour|semaine|moi|année|annee|fecha"
    r"|día|dia|semana|mes|año)s?"
)
_ROW = re.compile(
    r"(.* )?(id|uuid|guid|key|ref|row|unnamed|idx)"
    r"|((row|record|serial|sr|s|sl|obs|observation|sample|run|trial|batch|seq|sequence|line|case|order) ?)?"
    r"(index|no|nr|num|number|n|i)?"
)
_PERSON = re.compile(
    r"(.* )?(patient|subject|participant|respondent|customer|client|user|member|student|pupil|employee|person|speaker"
    r"|author|player|driver|household|account|animal|mouse|donor|specimen|email|mail|mrn|pid|uid)"
    r"( ?(id|no|nr|number|code|key|name|address))?"
    r"|((first|last|full) ?)?name"
)
_KEY = re.compile(r"(.* )?(id|uuid|guid|key)")


def words_of(name: str) -> list[str]:
    """In lower case, and without digits or signs. `orderDate` has two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())


def names_a_time(name: str) -> bool:
    return any(map(_TIME.fullmatch, words_of(name)))


def names_a_row(name: str) -> bool:
    """As `id`, `Unnamed: 0` and `obs` do."""
    return bool(_ROW.fullmatch(" ".join(words_of(name))))


def names_a_person(name: str) -> bool:
    """As `patient`, `CustomerID` and `email` do."""
    return bool(_PERSON.fullmatch(" ".join(words_of(name))))


def names_a_key(name: str) -> bool:
    """As `device_id` does."""
    return bool(_KEY.fullmatch(" ".join(words_of(name))))
