"""Why a row gets its answer: Shapley values, and the path through a single tree."""
