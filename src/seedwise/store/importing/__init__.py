"""Other tools' predictions: read, matched to a set's rows, checked, and only then stored."""
