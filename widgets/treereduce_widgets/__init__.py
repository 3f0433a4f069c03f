"""What treereduce draws: the dashboard, plotly figures and the handout."""
