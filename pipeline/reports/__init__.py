"""Results for people to read: tables, verdicts and a self-contained HTML page."""

from .metrics import format_metrics, metrics_table
from .page import Report
from .tables import Table
from .verdicts import Verdict

__all__ = ["Report", "Table", "Verdict", "format_metrics", "metrics_table"]
