-- How many outputs end in a loop, per step. Parameters: run, above (a repetition of 10).
SELECT run, split, step, count(*) AS loops, avg(score) AS score_mean, min(id) AS example_id
FROM rollouts
WHERE (:run IS NULL OR run = :run) AND repetition > coalesce(:above, 10)
GROUP BY run, split, step
