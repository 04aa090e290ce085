-- The mean score in bands of output length. Parameters: run, width (1000 characters).
SELECT run, split, chars / coalesce(:width, 1000) * coalesce(:width, 1000) AS chars_from,
    count(*) AS rollouts, avg(score) AS score_mean
FROM rollouts
WHERE :run IS NULL OR run = :run
GROUP BY run, split, chars_from
