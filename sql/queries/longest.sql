-- The longest outputs. Parameters: run, limit (20).
SELECT id, run, split, step, score, chars, repetition
FROM rollouts
WHERE :run IS NULL OR run = :run
ORDER BY chars DESC
LIMIT coalesce(:limit, 20)
