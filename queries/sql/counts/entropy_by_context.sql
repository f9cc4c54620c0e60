-- One row per distinct train context: the empirical H(next | context), in nats.
-- It cannot exceed ln r, so at small r it lies below the source's true entropy.
create view entropy_by_context as
select
    corpus, n, context, sum(r_target)::bigint as r, count(*) as distinct_targets,
    if(distinct_targets = 1, 0, ln(r) - sum(r_target * ln(r_target)) / r) as entropy
from continuations
group by corpus, n, context
