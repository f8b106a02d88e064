"""Tasks in which a robot follows a motion clip."""
