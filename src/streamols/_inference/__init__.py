"""From moments to statistics. Nothing here sees a row."""
