"""The read-only tree that every learner hands out, and all that shows or exports it."""
