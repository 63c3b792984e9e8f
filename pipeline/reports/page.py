"""The report: one HTML file that loads nothing and runs nothing."""

import base64
import io
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...evaluation import Metrics, ScoredTrials
from ...evaluation.points import Points
from ..formats.atomic import replacing
from ..formats.outputs import refuse_overwrite
from .metrics import metrics_table
from .tables import Table
from .verdicts import LEGEND, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Matplotlib's settings are global.
_DRAWING = threading.Lock()


class Report:
    """A page that shows its `notes` first, and then what was added, in order. All text is escaped."""

    def __init__(self, title: str, notes: Sequence[str] = ()) -> None:
        self.title = title
        self.notes = list(notes)
        self._parts: list[tuple[str, Any]] = []
        self._point: Points = 0.01

    def add_metrics(self, results: Mapping[str, Metrics]) -> None:
        """A row for each result. Later plots mark the operating point of the first."""
        self._point = next((metrics.points for metrics in results.values()), self._point)
        self._parts.append(("metrics", metrics_table(results)))

    def add_score_plots(self, trials: ScoredTrials, conditions: Iterable[tuple[str, ScoredTrials]] = ()) -> None:
        """DET, score-distribution, Tippett and Bayes-error plots. Each named condition adds a DET curve."""
        from ...evaluation import plots

        curves = {
            name: plots.ErrorCurves(each.scores, each.labels) for name, each in chain([("all", trials)], conditions)
        }
        self.add_figure(plots.plot_det(curves), "DET curve: lower and further left is better. A dot marks the EER.")
        self.add_figure(plots.plot_distributions(curves["all"], self._point), "Score distributions.")
        self.add_figure(
            plots.plot_tippett(curves["all"]),
            "Tippett plot: targets left of zero and non-targets right of it are misleading evidence.",
        )
        self.add_figure(
            plots.plot_bayes_error(curves["all"], self._point),
            "Bayes error: the gap between the curves is lost to calibration. Above 1, the scores do harm.",
        )

    def add_table(self, table: Table, published: Table | None = None) -> None:
        """Our table, and beside it the one that was published."""
        self._parts.append(("table", (table, published)))

    def add_figure(self, figure: "Figure", caption: str) -> None:  # noqa: UP037  For inspect.signature.
        from matplotlib import rc_context

        image = io.BytesIO()
        with _DRAWING, rc_context({"svg.fonttype": "none", "svg.hashsalt": "ivkit"}), warnings.catch_warnings():
            # The browser draws the text, so a script that Matplotlib's font lacks does no harm.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        data = base64.b64encode(image.getvalue()).decode()
        self._parts.append(("figure", {"data": data, "caption": caption, "wide": figure.get_figwidth() > 6.5}))

    def add_verdicts(self, verdicts: Sequence[Verdict]) -> None:
        self._parts.append(("verdicts", list(verdicts)))

    def add_facts(self, heading: str, rows: Mapping[str, object]) -> None:
        """A list of names and values, such as settings or the time of each stage."""
        self._parts.append(("facts", (heading, dict(rows))))

    def write(self, path: Path | str) -> None:
        """Write the page, unless it would replace one of a run's files."""
        from jinja2 import Environment, StrictUndefined

        refuse_overwrite(path, [])
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
        runs = [(kind, [part for _, part in run]) for kind, run in groupby(self._parts, key=lambda part: part[0])]
        page = template.render(title=self.title, notes=self.notes, runs=runs, legend=LEGEND)
        with replacing(Path(path)) as partial:
            # A file name that is not valid Unicode must not cost the whole report.
            partial.write_text(page, "utf-8", "replace")
