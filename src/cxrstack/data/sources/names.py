"""The words that people use for splits and classes, and when two spellings are one name."""

import re
import unicodedata
from functools import cache

SPLITS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "holdout"], "holdout"),
    **dict.fromkeys(["test", "testing"], "test"),
}
HEALTHY = re.compile(r"normal|healthy|control|negative|neg|false|0|(no|non|not)( .*)?|noncovid.*")
DISEASED = re.compile(r"covid.*|abnormal|positive|pos|true|yes|1")
NORMAL = re.compile(r"normal|healthy|no finding")
FINDING = re.compile(rf"{NORMAL.pattern}|covid(19)?|(.* )?pneumonia|tb|tuberculosis")
NOT_AVAILABLE = {"", "na", "n/a", "#n/a", "nan", "null", "?"}
NO_PATIENT = re.compile(
    r"anon(ymous|ymi[sz]ed)?|de-?identified|removed|redacted|unknown|none|-+|x+|00+"
)


@cache
def plain(name: str) -> str:
    """`COVID-19` and `covid19 ` are one name, as are `Lung_Opacity` and `lung opacity`."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    # A sign is no separator: -1 and 1 are two labels, and so are COVID- and COVID.
    return re.sub(r"(?<=[a-z]) (?=\d)", "", re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", folded))


def split_named(name: str) -> str | None:
    return SPLITS.get(re.sub(r"(images?|data)?(set)?$", "", plain(name).replace(" ", "")))


def patient_key(name: str) -> str:
    """Empty for a placeholder: or all of an anonymised export would be one patient."""
    key = name.strip().casefold()
    return "" if key in NOT_AVAILABLE or NO_PATIENT.fullmatch(key) else key
