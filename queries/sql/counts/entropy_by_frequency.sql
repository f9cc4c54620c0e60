-- One row per corpus, order and exact r: the mean empirical entropy of the contexts that have it.
create view entropy_by_frequency as
select corpus, n, r, count(*) as distinct_contexts, avg(entropy) as entropy
from entropy_by_context
group by corpus, n, r
order by corpus, n, r
