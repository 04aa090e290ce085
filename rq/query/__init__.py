"""Filter values -> one immutable Filter -> SQL and a text scan -> rollouts. Never writes to the database."""
