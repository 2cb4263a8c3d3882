"""What a column's header suggests that it holds."""

import re

from starhull.tables import IDENTIFIER_NAME

_PERSON = (
    "user|customer|cust|client|patient|subject|subj|person|individual|member|account|acct|"
    "household|participant|respondent|student|employee|worker|rater|reviewer|player|driver|visitor|"
    "guest|borrower|policyholder|child|device|session|entity"
)
_PERSON_ID = re.compile(rf"({_PERSON}) ?(id|no|nr|num|number|code|key|name)?|mrn|email")
_OTHER_ID = re.compile(r"(.* )?(uuid|guid)|nr|no|idcode|\w{1,8}id")
_WORD_IN_ID = re.compile(r"\w*(aid|oid|lid|acid|fluid|liquid|grid|hybrid|bid|kid|[iau]pid|mid|vid)")
# These name entities in some tables, and plain categories in as many.
_THING = re.compile(
    rf".*\b({_PERSON}|store|shop|branch|firm|company|school|clinic|hospital|site|machine|sensor|"
    r"station|country|state|county|city|product|item|sku|movie|series|unit|name|key|nr|no)\b.*"
)
# The next rows will have the same values of these, even if they are called ids.
_CATEGORY = re.compile(
    r"(.* )?(zip|postal|post ?code|zipcode|category|type|class|status|region|segment|channel|plan|"
    r"level|grade|reason)( code| id)?"
)
_CALENDAR = {"year": "year|yr|jahr|annee|année|año|ano|anno", "month": "month|mnth|monat|mois|mes"}
_TIME = re.compile(
    rf"(.* )?({'|'.join(_CALENDAR.values())}|date|datum|fecha|datetime|time|timestamp|quarter|week|"
    r"day|hour|period|wave|epoch)( (index|idx|no|nr|num|number|id|sold))?|"
    r"t|ts|step|trend|seq|sequence|tick|yyyymm(dd)?"
)
_NOT_WHEN = re.compile(r".*\b(birth\w*|born|dob|built|founded|(hour|day|week|month) of \w+)\b.*")


def _words(header: str) -> str:
    """Such as "user id" for userId, USER_ID or user.id."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)).lower().strip()


def names_person(header: str) -> bool:
    return bool(_PERSON_ID.fullmatch(_words(header)))


def names_id(header: str) -> bool:
    is_run_on = _OTHER_ID.fullmatch(words := _words(header)) and not _WORD_IN_ID.fullmatch(words)
    is_id = IDENTIFIER_NAME.fullmatch(header) or is_run_on or names_person(header)
    return bool(is_id) and not names_category(header)


def names_thing(header: str) -> bool:
    return bool(_THING.fullmatch(_words(header))) and not names_category(header)


def names_category(header: str) -> bool:
    return bool(_CATEGORY.fullmatch(_words(header)))


def names_time(header: str) -> bool:
    return bool(_TIME.fullmatch(_words(header)))


def names_part(header: str, part: str) -> bool:
    """Whether it names the "year", the "month" or the "day" of a date, and no more."""
    return bool(re.fullmatch(_CALENDAR.get(part, part), _words(header)))


def names_other_date(header: str) -> bool:
    """Such as a birth or a day of the year, which do not say when the row happened."""
    return bool(_NOT_WHEN.fullmatch(_words(header)))
