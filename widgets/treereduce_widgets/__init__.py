"""What treereduce draws: the dashboard, plotly figures and the handout."""

from treereduce_widgets.cluster import cluster_view, show_cluster
from treereduce_widgets.curves import sweep_figure
from treereduce_widgets.dashboard import show
from treereduce_widgets.figures import compare, gantt
from treereduce_widgets.page import save_html
from treereduce_widgets.report import report_page

__all__ = [
    "cluster_view",
    "compare",
    "gantt",
    "report_page",
    "save_html",
    "show",
    "show_cluster",
    "sweep_figure",
]
