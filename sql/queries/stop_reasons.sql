-- How rollouts ended, and what each ending scored. Parameters: run.
SELECT run, split, stop_reason, count(*) AS rollouts, avg(score) AS score_mean, min(id) AS example_id
FROM rollouts
WHERE :run IS NULL OR run = :run
GROUP BY run, split, stop_reason
