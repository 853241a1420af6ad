"""What a column's name says of its role."""

import re

from kernevo.tables.columns.names import has_word, spaced_words

#: From the largest unit to the smallest.
CALENDAR_PARTS = ("year", "month", "day", "hour")

_TIME = re.compile(
    r"(t|ts|dt|ym|time|timestamp|datetime|epoch|date|created|updated|second|minute|hour|day|week|month|quarter|year"
    r"|period|step|timestep|tick|cycle|iteration|elapsed|uptime|sec|datum|zeit|tag|woche|monat|jahr|jour|semaine|moi|année|annee|fecha"
    r"|día|dia|semana|mes|año)s?"
)
_ROW = re.compile(
    r"(.* )?(id|uuid|guid|key|ref|row|unnamed|idx)"
    r"|((row|record|serial|sr|s|sl|obs|observation|sample|run|trial|batch|seq|sequence|line|case|order) ?)?"
    r"(index|no|nr|num|number|n|i)?"
)
_KEY_ENDING = r"( ?(id|no|nr|number|code|key|name|address))?"
_SUBJECT = re.compile(
    r"(.* )?(patient|subject|participant|respondent|student|pupil|speaker|animal|mouse|donor|specimen|mrn)"
    + _KEY_ENDING
)
_PERSON = re.compile(
    rf"(.* )?(customer|client|user|member|employee|person|author|player|driver|household|account|email|mail|pid|uid)"
    rf"{_KEY_ENDING}|((first|last|full) ?)?name"
)
_KEY = re.compile(r"(.* )?(id|uuid|guid|key)")
#: Words for things such as shops and cities, which nearly always recur in new rows.
_FIXTURE = re.compile(
    r"store|shop|branch|outlet|warehouse|product|item|sku|brand|category|type|class|department|supplier|vendor|channel"
    r"|country|state|region|city|town|district|zip|location"
)
_OF_AN_ORIGIN = re.compile(r"dob|birth|birthdate|born|built")


def names_a_time(name: str) -> bool:
    return has_word(name, _TIME)


def names_an_origin(name: str) -> bool:
    """Whether the name is like `date_of_birth`. Such a date does not tell when a row was observed."""
    return has_word(name, _OF_AN_ORIGIN)


def names_a_row(name: str) -> bool:
    """Whether the name is like `id`, `Unnamed: 0` or `obs`."""
    return bool(_ROW.fullmatch(spaced_words(name)))


def names_a_subject(name: str) -> bool:
    """Whether the name is like `patient` or `speaker_id`. A study's findings are meant for other subjects."""
    return bool(_SUBJECT.fullmatch(spaced_words(name)))


def names_a_person(name: str) -> bool:
    """Whether the name is like `patient`, `CustomerID` or `email`."""
    return names_a_subject(name) or bool(_PERSON.fullmatch(spaced_words(name)))


def names_a_fixture(name: str) -> bool:
    """Whether the name is like `store_id` or `city`."""
    return has_word(name, _FIXTURE)


def names_a_key(name: str) -> bool:
    """Whether the name is like `device_id`."""
    return bool(_KEY.fullmatch(spaced_words(name)))
