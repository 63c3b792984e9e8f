"""The figures that Villalba et al. (2013) published, on the extended condition of NIST SRE12, and margins from them."""

from statistics import fmean

from ivkit.pipeline.reports import Margin, Numbers, Table

SOURCE = "Villalba et al. (2013), on NIST SRE12."
_DETS = "det1 | det2 | det3 | det4 | det5"


def _table(name: str, caption: str, labels: int, text: str, remark: str = "") -> Table:
    """The first columns are `labels`, and the others hold numbers as the paper prints them."""

    def numbers(cell: str) -> Numbers | None:
        parts = cell.split("/")
        form = "/".join(["{:.2f}" if "." in cell else "{:.0f}"] * len(parts))
        return None if cell == "n/a" else Numbers(list(map(float, parts)), form)

    columns, *lines = ([cell.strip() for cell in line.split("|")] for line in text.strip().splitlines())
    rows = [[*line[:labels], *map(numbers, line[labels:])] for line in lines]
    return Table(name, caption, columns, rows, f"{SOURCE} {remark}".strip())


TABLES = {
    1: _table(
        "table1",
        "Table 1: Classifiers, scoring and enrolment lists",
        3,
        f"""
        Enroll.  | Classif.       | Scoring | {_DETS}
        AllLDCID | Primary        | iv-scal | 0.40 | 0.47 | 0.23 | 0.47 | 0.53
        AllLDCID | SPLDA          | std.    | 0.44 | 0.59 | 0.33 | 0.67 | 0.65
        AllLDCID | SPLDA          | iv-avg  | 0.23 | 0.31 | 0.18 | 0.41 | 0.37
        AllLDCID | SPLDA          | s-avg   | 0.28 | 0.39 | 0.21 | 0.48 | 0.46
        AllLDCID | MCSPLDA simple | std.    | 0.51 | 0.62 | 0.33 | 0.60 | 0.67
        AllLDCID | MCSPLDA simple | iv-scal | 0.41 | 0.54 | 0.25 | 0.56 | 0.61
        AllLDCID | MCSPLDA simple | iv-avg  | 0.25 | 0.35 | 0.18 | 0.40 | 0.40
        AllLDCID | MCSPLDA simple | s-avg   | 0.34 | 0.41 | 0.21 | 0.46 | 0.46
        AllLDCID | MCSPLDA prog.  | std.    | 0.50 | 0.54 | 0.32 | 0.49 | 0.60
        AllLDCID | MCSPLDA prog.  | iv-scal | 0.44 | 0.47 | 0.27 | 0.48 | 0.53
        AllLDCID | MCSPLDA prog.  | iv-avg  | 0.31 | 0.29 | 0.22 | 0.37 | 0.33
        AllLDCID | MCSPLDA prog.  | s-avg   | 0.42 | 0.33 | 0.26 | 0.41 | 0.38
        1LDCID   | SPLDA          | std.    | 0.45 | 0.44 | 0.36 | 0.57 | 0.51
        1LDCID   | SPLDA          | iv-avg  | 0.23 | 0.31 | 0.18 | 0.40 | 0.36
        1LDCID   | SPLDA          | s-avg   | 0.27 | 0.35 | 0.21 | 0.44 | 0.41
        1LDCID   | MCSPLDA simple | std.    | 0.56 | 0.47 | 0.38 | 0.53 | 0.54
        1LDCID   | MCSPLDA simple | iv-scal | 0.38 | 0.45 | 0.23 | 0.50 | 0.52
        1LDCID   | MCSPLDA simple | iv-avg  | 0.26 | 0.33 | 0.18 | 0.39 | 0.38
        1LDCID   | MCSPLDA simple | s-avg   | 0.31 | 0.38 | 0.21 | 0.45 | 0.44
        1LDCID   | MCSPLDA prog.  | std.    | 0.66 | 0.47 | 0.53 | 0.54 | 0.54
        1LDCID   | MCSPLDA prog.  | iv-scal | 0.40 | 0.41 | 0.28 | 0.48 | 0.47
        1LDCID   | MCSPLDA prog.  | iv-avg  | 0.35 | 0.30 | 0.27 | 0.37 | 0.35
        1LDCID   | MCSPLDA prog.  | s-avg   | 0.37 | 0.32 | 0.30 | 0.44 | 0.37
        PHN      | SPLDA          | std.    | 0.48 | 0.43 | 0.39 | 0.54 | 0.49
        PHN      | SPLDA          | iv-avg  | 0.24 | 0.27 | 0.19 | 0.36 | 0.31
        PHN      | SPLDA          | s-avg   | 0.27 | 0.31 | 0.21 | 0.40 | 0.36
        PHN      | MCSPLDA simple | std.    | 0.61 | 0.47 | 0.44 | 0.51 | 0.54
        PHN      | MCSPLDA simple | iv-scal | 0.33 | 0.28 | 0.21 | 0.35 | 0.33
        PHN      | MCSPLDA simple | iv-avg  | 0.27 | 0.28 | 0.19 | 0.35 | 0.33
        PHN      | MCSPLDA simple | s-avg   | 0.31 | 0.34 | 0.21 | 0.40 | 0.38
        PHN      | MCSPLDA prog.  | std.    | 0.74 | 0.51 | 0.64 | 0.58 | 0.57
        PHN      | MCSPLDA prog.  | iv-scal | 0.44 | 0.28 | 0.34 | 0.38 | 0.32
        PHN      | MCSPLDA prog.  | iv-avg  | 0.39 | 0.26 | 0.31 | 0.36 | 0.30
        PHN      | MCSPLDA prog.  | s-avg   | 0.38 | 0.29 | 0.32 | 0.40 | 0.34
        Fusion   |                | iv-avg  | 0.23 | 0.30 | 0.17 | 0.39 | 0.36
        """,
    ),
    2: _table(
        "table2",
        "Table 2: Calibrations",
        1,
        f"""
        Cal.               | {_DETS}
        No cal.            | 0.26/0.34 | 0.20/0.29 | 0.20/0.30 | 0.25/0.29 | 0.23/0.27
        Cond. indep.       | 0.24/0.26 | 0.17/0.20 | 0.19/0.20 | 0.22/0.27 | 0.19/0.24
        Channel            | 0.24/0.26 | 0.17/0.21 | 0.19/0.20 | 0.22/0.29 | 0.19/0.25
        Channel noise      | 0.24/0.25 | 0.18/0.29 | 0.18/0.18 | 0.23/0.35 | 0.20/0.34
        Channel noise dur. | 0.22/0.23 | 0.17/0.31 | 0.17/0.18 | 0.24/0.40 | 0.19/0.36
        """,
    ),
    3: _table(
        "table3",
        "Table 3: Known and unknown non-targets, by P_known in DCF and in R'",
        2,
        f"""
        DCF        | R'  | {_DETS}
        Unk. (0)   | 0   | 0.24/0.25 | 0.18/0.37 | 0.19/0.21 | 0.23/0.46 | 0.19/0.43
        Unk. (0)   | 0.5 | 0.23/0.23 | 0.18/0.31 | 0.19/0.19 | 0.23/0.40 | 0.19/0.36
        Unk. (0)   | 1   | 0.24/0.39 | 0.21/0.25 | 0.20/0.36 | 0.26/0.29 | 0.21/0.24
        Known (1)  | 0   | 0.25/0.25 | 0.20/0.37 | 0.19/0.20 | 0.28/0.47 | 0.23/0.43
        Known (1)  | 0.5 | 0.22/0.23 | 0.16/0.31 | 0.16/0.17 | 0.24/0.40 | 0.19/0.36
        Known (1)  | 1   | 0.21/0.24 | 0.12/0.14 | 0.16/0.18 | 0.18/0.20 | 0.15/0.17
        Avg. (0.5) | 0   | 0.24/0.25 | 0.19/0.37 | 0.19/0.20 | 0.26/0.47 | 0.21/0.43
        Avg. (0.5) | 0.5 | 0.22/0.23 | 0.17/0.31 | 0.17/0.18 | 0.24/0.40 | 0.19/0.36
        Avg. (0.5) | 1   | 0.23/0.31 | 0.18/0.19 | 0.18/0.27 | 0.24/0.24 | 0.19/0.21
        """,
    ),
    4: _table(
        "table4",
        "Table 4: Old and new targets",
        1,
        f"""
        Tar. type | {_DETS}
        Old       | 0.22/0.23 | 0.17/0.31 | 0.17/0.18 | 0.24/0.40 | 0.19/0.36
        New       | 0.73/0.74 | 0.41/0.43 | 0.69/0.70 | 0.38/0.40 | 0.36/0.37
        """,
    ),
    5: _table(
        "table5",
        "Table 5: Test durations",
        1,
        """
        Dur. (s) | det1      | det2
        300      | 0.11/0.13 | 0.07/0.21
        100      | 0.18/0.18 | 0.13/0.29
        30       | 0.38/0.38 | 0.30/0.42
        """,
    ),
    6: _table(
        "table6",
        "Table 6: Noise types, with HVAC on interviews and one speaker on calls",
        2,
        """
        Test ch. | Dev.  | Clean     | Babble    | HVAC/Spkr | Noisy env.
        Int.     | Clean | 0.11/0.12 | 0.25/0.26 | 0.16/0.17 | n/a
        Int.     | Noisy | 0.11/0.13 | 0.19/0.20 | 0.16/0.16 | n/a
        Phn.     | Clean | 0.05/0.14 | 0.28/0.38 | 0.29/0.52 | 0.05/0.17
        Phn.     | Noisy | 0.07/0.21 | 0.18/0.31 | 0.32/0.60 | 0.09/0.26
        """,
    ),
    7: _table(
        "table7",
        "Table 7: Noise levels",
        2,
        """
        Test ch. | Dev.  | Clean     | 15 dB     | 6 dB
        Int.     | Clean | 0.11/0.12 | 0.14/0.16 | 0.27/0.28
        Int.     | Noisy | 0.11/0.13 | 0.14/0.15 | 0.20/0.21
        Phn.     | Clean | 0.05/0.14 | 0.12/0.30 | 0.38/0.49
        Phn.     | Noisy | 0.07/0.21 | 0.09/0.27 | 0.31/0.47
        """,
    ),
    8: _table(
        "table8",
        "Table 8: Oracle and automatic noise detection",
        2,
        f"""
        Scoring | Noise level | {_DETS}
        iv-scal | Oracle      | 0.43 | 0.50 | 0.22 | 0.47 | 0.61
        iv-scal | Automatic   | 0.41 | 0.54 | 0.25 | 0.56 | 0.61
        iv-avg  | Oracle      | 0.29 | 0.39 | 0.19 | 0.40 | 0.47
        iv-avg  | Automatic   | 0.31 | 0.29 | 0.22 | 0.37 | 0.33
        """,
        "The last row is said to be MCSPLDA simple, but equals Table 1's progressive row.",
    ),
}

DETECTION = _table(
    "detection",
    "Accuracy of the condition detector (%)",
    1,
    """
    Set         | Telephone | Microphone
    Development | 97        | 74
    Evaluation  | 62        | 47
    """,
)


def costs(number: int, *labels: str, actual: bool = True) -> list[float]:
    """The published actual or minimum costs in the rows of a table that have all of `labels`."""
    rows = (row for row in TABLES[number].rows if all(label in row for label in labels))
    return [cell.values[-actual] for row in rows for cell in row if isinstance(cell, Numbers)]


_PRIMARY, _BEST = costs(1, "Primary"), costs(1, "1LDCID", "SPLDA", "iv-avg")
_RAW, _RAW_MINIMUM = costs(2, "No cal."), costs(2, "No cal.", actual=False)

SMALL_GAIN = Margin.half_of(_PRIMARY[3:4], _BEST[3:4], "its best system on det4, the least of its headline gains")
FAIRLY_CALIBRATED = Margin(1 - fmean(_RAW_MINIMUM) / fmean(_RAW), "what the paper's raw scores lose to their minimum")
WELL_CALIBRATED = Margin(FAIRLY_CALIBRATED.share / 2, f"half of {FAIRLY_CALIBRATED.reason}")
