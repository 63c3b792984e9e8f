"""Results for people to read: tables, verdicts and a self-contained HTML page."""

from .metrics import format_metrics, metrics_table
from .page import Report
from .tables import Cell, Numbers, Table
from .verdicts import Cost, Margin, Verdict

__all__ = ["Cell", "Cost", "Margin", "Numbers", "Report", "Table", "Verdict", "format_metrics", "metrics_table"]
