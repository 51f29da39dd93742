"""Error rates, reports and plots."""
