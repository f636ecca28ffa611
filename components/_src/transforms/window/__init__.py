"""SequenceWindower's work: it sorts rows into ranges, and makes the windows that end in each."""
