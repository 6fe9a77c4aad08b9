"""Native building blocks that every learner shares."""
