"""Test-then-train evaluation: each row is predicted before it is learned."""
