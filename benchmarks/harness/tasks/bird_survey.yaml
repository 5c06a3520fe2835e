# A multiple-choice task for lm-evaluation-harness that needs no download: long questions, choices of several tokens.
task: bird_survey
custom_dataset: !function bird_survey.load
test_split: test
output_type: multiple_choice
doc_to_text: question
doc_to_choice: choices
doc_to_target: answer
metric_list:
  - metric: acc
    aggregation: mean
    higher_is_better: true
metadata:
  version: 1
