-- One end (`side` is -1 or 1) of the 95% Wilson interval for k right in n independent trials.
-- Resampling would give a perfect score an interval of no width.
create macro wilson(k, n, side) as
least(1, greatest(0, (k + 1.9207 + side * 1.96 * sqrt(k::double * (n - k) / n + 0.9604)) / (n + 3.8415)))
