"""The tables of Rajan et al. (2014), as printed. The paper gives no numbers for Figure 3."""

from ivkit.pipeline.reports import Margin, Numbers, Table

Places = list[tuple[int, int]]
"""The row and the column of some cells."""

TITLE = "Rajan et al. (2014): from single to multiple enrollment i-vectors"
_SOURCE = "Rajan et al. (2014), on the I4U EvalSet. 1024 components, 600 dimensions."


def _cell(eer_percent: float, dcf: float) -> Numbers:
    return Numbers([eer_percent, dcf], "{:.2f} ({:.2f})")


_TABLES = (
    Table(
        "table1",
        "",
        ["Set", "Count", "Male", "Female"],
        [
            ["Enroll/eval", "Target speakers", 381, 577],
            ["Enroll/eval", "Enroll segments", 15_057, 21_903],
            ["Enroll/eval", "Test speakers", 302, 459],
            ["Enroll/eval", "Test segments", 7_926, 10_524],
            ["Enroll/eval", "Target trials", 7_926, 10_524],
            ["Enroll/eval", "Non-target trials", 3_011_880, 6_061_824],
            ["Noisy telephone", "Target speakers", 381, 577],
            ["Noisy telephone", "Target trials", 1_497, 2_580],
            ["Noisy telephone", "Non-target trials", 60_930, 145_086],
            ["PLDA training", "Speakers", 382, 578],
            ["PLDA training", "Utterances", 29_961, 43_119],
        ],
        "Rajan et al. (2014), on the I4U EvalSet. Noisy telephone is common condition 4 of SRE 2012.",
    ),
    Table(
        "table2",
        "",
        ["MC enroll", "MC PLDA", "Male", "Female"],
        [
            ["No", "No", _cell(2.22, 0.26), _cell(2.02, 0.30)],
            ["Yes", "No", _cell(1.86, 0.33), _cell(2.23, 0.34)],
            ["No", "Yes", _cell(1.39, 0.17), _cell(1.32, 0.21)],
            ["Yes", "Yes", _cell(1.32, 0.17), _cell(1.32, 0.20)],
        ],
        f"{_SOURCE} The paper's text implies that the female 2.02 and 2.23 are swapped.",
    ),
    Table(
        "table3",
        "",
        ["Enroll and PLDA", "Orig.", "15 dB", "6 dB"],
        [
            ["Orig. only", _cell(0.72, 0.12), _cell(1.40, 0.21), _cell(3.52, 0.53)],
            ["15 dB only", _cell(1.10, 0.17), _cell(1.28, 0.17), _cell(2.16, 0.33)],
            ["6 dB only", _cell(1.58, 0.29), _cell(1.58, 0.24), _cell(1.85, 0.31)],
            ["Orig.+15dB+6dB", _cell(1.01, 0.16), _cell(1.35, 0.20), _cell(2.06, 0.32)],
        ],
        f"{_SOURCE} Female speakers.",
    ),
    Table(
        "table4",
        "",
        ["Sex", "Method", "No LN", "With LN", "Noisy telephone"],
        [
            ["Male", "Multi-session", _cell(3.22, 0.40), _cell(1.60, 0.18), _cell(11.86, 0.68)],
            ["Male", "I-vec avg.", _cell(2.84, 0.32), _cell(1.32, 0.17), _cell(4.85, 0.51)],
            ["Male", "Score avg.", _cell(3.28, 0.40), _cell(1.65, 0.28), _cell(9.39, 0.82)],
            ["Male", "Max. score", _cell(2.75, 0.40), _cell(1.34, 0.26), _cell(10.18, 0.81)],
            ["Male", "Pooled session", _cell(2.72, 0.30), _cell(3.18, 0.30), _cell(5.18, 0.65)],
            ["Female", "Multi-session", _cell(3.18, 0.43), _cell(1.57, 0.21), _cell(9.50, 0.71)],
            ["Female", "I-vec avg.", _cell(2.71, 0.32), _cell(1.32, 0.20), _cell(3.62, 0.51)],
            ["Female", "Score avg.", _cell(3.15, 0.39), _cell(1.76, 0.32), _cell(5.01, 0.59)],
            ["Female", "Max. score", _cell(2.48, 0.34), _cell(1.26, 0.28), _cell(4.09, 0.58)],
            ["Female", "Pooled session", _cell(2.65, 0.33), _cell(3.56, 0.36), _cell(4.18, 0.60)],
        ],
        f"{_SOURCE} Noisy telephone is common condition 4 of SRE 2012.",
    ),
    Table(
        "table5",
        "",
        ["Whitening", "Length norm", "Male", "Female"],
        [
            ["No", "No", 2.84, 2.71],
            ["No", "Yes", 1.63, 1.67],
            ["Yes", "No", 2.84, 2.70],
            ["Yes", "Yes", 1.32, 1.32],
        ],
        _SOURCE,
    ),
)
PUBLISHED = {table.name: table for table in _TABLES}


def _margin(effect: str, name: str, worse: Places, better: Places, *, dcf: bool = False) -> Margin:
    """Half of the gain in EER, or in DCF, between two sets of cells of a published table."""

    def errors(places: Places) -> list[float]:
        return [PUBLISHED[name].record()["numbers"][row][column][dcf] for row, column in places]

    return Margin.half_of(errors(worse), errors(better), effect)


# What counts as a small difference is half of the one that the paper reports as real in the same comparison.
ENROLLMENT_MARGIN = _margin(
    "multicondition enrolment alone", "table2", [(0, 2), (1, 3)], [(1, 2), (0, 3)]
)  # Unswapped.
MATCHING_MARGIN, MATCHING_DCF_MARGIN = (
    _margin("matched over clean training in noise", "table3", [(0, 2), (0, 3)], [(1, 2), (2, 3)], dcf=dcf)
    for dcf in (False, True)
)
RULE_MARGIN = _margin("averaging over multi-session scoring", "table4", [(0, 3), (5, 3)], [(1, 3), (6, 3)])
