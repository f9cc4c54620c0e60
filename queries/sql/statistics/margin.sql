-- Half the width of a 95% interval over seeds and documents. One seed's result has the variance `of_a_seed`, which
-- is estimated from `seeds` of them; `of_documents` is the variance that they all share, and is well known.
-- The multiplier goes from the normal's to Student's with the seeds' share of the variance, as in Cochran's rule.
-- With two seeds, that rule errs in 2.2% to 6.1% of null cases, and Welch's in up to 13%. This power gives 3% to 7%.
create macro margin(of_a_seed, of_documents, seeds) as
sqrt(of_a_seed / seeds + of_documents) * (
    1.959964
    + (student_t(seeds - 1) - 1.959964) * coalesce(of_a_seed / nullif(of_a_seed + seeds * of_documents, 0), 0) ^ 1.25
)
