"""The rows that a model holds, by key, value and age, and the calls that change them."""
