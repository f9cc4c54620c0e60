-- `counted_losses`, summed as far as that has been stored: the integer losses of `n` targets are in `total`.
create view unit_sums as
from clean_sums(stored_unit_sums, stored_unsummed_scores, stored_frequencies, stored_matches)
