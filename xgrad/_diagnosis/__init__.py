"""From a failing row to a report: its smallest case, region, cause and script."""
