# Add rows to the rare ranges of a continuous label, for a regression.
# spark-resample run conf/oversampling/smogn.yaml --input IN --output OUT
version: 1
input: data/claims
output: data/claims_resampled
label_col: claim_size
id_col: id
steps:
  - method: smogn
    relevance: {1000: 0, 20000: 1}
    sampling_strategy: 0.5
