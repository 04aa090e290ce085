-- The files that rollouts came from. Parameters: run.
SELECT run, split, source, count(*) AS rollouts, min(step) AS first_step, max(step) AS last_step
FROM all_rollouts
WHERE :run IS NULL OR run = :run
GROUP BY run, split, source
ORDER BY run, split, first_step
