-- The 97.5th percentile of Student's t. Past four degrees of freedom, its Cornish-Fisher series is good to 0.001.
create macro student_t(freedom) as
coalesce(
    [12.7062, 4.3027, 3.1824, 2.7764][freedom]::double,
    1.959964 + 2.372271 / freedom + 2.822499 / freedom ^ 2 + 2.555850 / freedom ^ 3 + 1.589534 / freedom ^ 4
)
