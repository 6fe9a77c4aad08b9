"""Users' tables and dicts to numbers and back. A row is checked and encoded here, once."""
