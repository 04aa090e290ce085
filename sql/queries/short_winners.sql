-- The shortest outputs that beat their group: where a reward hack usually shows first. Parameters: run, limit (20).
SELECT id, run, split, step, score, advantage, chars
FROM rollouts
WHERE (:run IS NULL OR run = :run) AND advantage > 0
ORDER BY chars
LIMIT coalesce(:limit, 20)
