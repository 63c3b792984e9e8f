"""The tables of Rajan et al. (2014), as printed. The paper gives no numbers for Figure 3."""

from ivkit.pipeline.reports import Table

TITLE = "Rajan et al. (2014): from single to multiple enrollment i-vectors"
_SOURCE = "Rajan et al. (2014), on the I4U EvalSet. 1024 components, 600 dimensions."

_TABLES = (
    Table(
        "table1",
        "",
        ["Set", "Count", "Male", "Female"],
        [
            ["Enroll/eval", "Target speakers", "381", "577"],
            ["Enroll/eval", "Enroll segments", "15,057", "21,903"],
            ["Enroll/eval", "Test speakers", "302", "459"],
            ["Enroll/eval", "Test segments", "7,926", "10,524"],
            ["Enroll/eval", "Target trials", "7,926", "10,524"],
            ["Enroll/eval", "Non-target trials", "3,011,880", "6,061,824"],
            ["SRE12 cond. 4", "Target speakers", "381", "577"],
            ["SRE12 cond. 4", "Target trials", "1,497", "2,580"],
            ["SRE12 cond. 4", "Non-target trials", "60,930", "145,086"],
            ["PLDA training", "Speakers", "382", "578"],
            ["PLDA training", "Utterances", "29,961", "43,119"],
        ],
        "Rajan et al. (2014), from the I4U EvalSet and SRE 2012.",
    ),
    Table(
        "table2",
        "",
        ["MC enroll", "MC PLDA", "Male", "Female"],
        [
            ["No", "No", "2.22 (0.26)", "2.02 (0.30)"],
            ["Yes", "No", "1.86 (0.33)", "2.23 (0.34)"],
            ["No", "Yes", "1.39 (0.17)", "1.32 (0.21)"],
            ["Yes", "Yes", "1.32 (0.17)", "1.32 (0.20)"],
        ],
        f"{_SOURCE} The paper's text implies that the female 2.02 and 2.23 are swapped.",
    ),
    Table(
        "table3",
        "",
        ["Enroll and PLDA", "Orig.", "15 dB", "6 dB"],
        [
            ["Orig. only", "0.72 (0.12)", "1.40 (0.21)", "3.52 (0.53)"],
            ["15 dB only", "1.10 (0.17)", "1.28 (0.17)", "2.16 (0.33)"],
            ["6 dB only", "1.58 (0.29)", "1.58 (0.24)", "1.85 (0.31)"],
            ["Orig.+15dB+6dB", "1.01 (0.16)", "1.35 (0.20)", "2.06 (0.32)"],
        ],
        f"{_SOURCE} Female speakers.",
    ),
    Table(
        "table4",
        "",
        ["Sex", "Method", "No LN", "With LN", "SRE12 cond. 4"],
        [
            ["Male", "Multi-session", "3.22 (0.40)", "1.60 (0.18)", "11.86 (0.68)"],
            ["Male", "I-vec avg.", "2.84 (0.32)", "1.32 (0.17)", "4.85 (0.51)"],
            ["Male", "Score avg.", "3.28 (0.40)", "1.65 (0.28)", "9.39 (0.82)"],
            ["Male", "Max. score", "2.75 (0.40)", "1.34 (0.26)", "10.18 (0.81)"],
            ["Male", "Pooled session", "2.72 (0.30)", "3.18 (0.30)", "5.18 (0.65)"],
            ["Female", "Multi-session", "3.18 (0.43)", "1.57 (0.21)", "9.50 (0.71)"],
            ["Female", "I-vec avg.", "2.71 (0.32)", "1.32 (0.20)", "3.62 (0.51)"],
            ["Female", "Score avg.", "3.15 (0.39)", "1.76 (0.32)", "5.01 (0.59)"],
            ["Female", "Max. score", "2.48 (0.34)", "1.26 (0.28)", "4.09 (0.58)"],
            ["Female", "Pooled session", "2.65 (0.33)", "3.56 (0.36)", "4.18 (0.60)"],
        ],
        f"{_SOURCE} The last column is on SRE 2012.",
    ),
    Table(
        "table5",
        "",
        ["Whitening", "Length norm", "Male", "Female"],
        [
            ["No", "No", "2.84", "2.71"],
            ["No", "Yes", "1.63", "1.67"],
            ["Yes", "No", "2.84", "2.70"],
            ["Yes", "Yes", "1.32", "1.32"],
        ],
        _SOURCE,
    ),
)
PUBLISHED = {table.name: table for table in _TABLES}
