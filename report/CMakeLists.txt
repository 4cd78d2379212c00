add_library(report STATIC
  support/collections.c support/error.c support/long_list.c support/parallel.c support/progress.c
  replay/blocks.c replay/contexts.c replay/pins.c replay/plausible.c replay/ranges.c replay/replay.c replay/run.c
  replay/attempts.c replay/packed.c replay/timeline.c replay/timeline_builder.c replay/totals.c
  analysis/actions.c analysis/blind_spots.c analysis/bookmarks.c analysis/breakdown.c analysis/call_tree.c
  analysis/diff.c analysis/explain.c analysis/frames.c analysis/groups.c analysis/guesses.c analysis/history.c
  analysis/lives.c
  analysis/mapped_files.c analysis/modules.c analysis/moment.c analysis/overhead.c analysis/ranks.c
  analysis/revisit.c analysis/roles.c analysis/samples.c analysis/segments.c analysis/settings.c analysis/sites.c
  analysis/slices.c analysis/snapshot.c analysis/summary.c analysis/survey.c analysis/symbols.c analysis/thinning.c
  study/batch.c study/configuration.c study/graphs.c study/models.c study/study.c study/update.c study/windows.c
  advice/batch.c advice/checkpointing.c advice/distributed.c advice/optimizer.c advice/trial.c
  findings/duplicate_weights.c findings/findings.c findings/fixed_cost.c findings/fragmentation.c findings/gc_delayed.c
  findings/growth.c findings/large_tensor.c findings/no_recompute.c findings/oom.c findings/optimizer_temporaries.c
  findings/replicated.c findings/rules.c findings/stray_context.c findings/unused_graph.c
  host/growth.c host/holdings.c host/hosts.c host/kills.c host/log.c host/machine.c host/rounding.c host/series.c
  host/endings.c host/trend.c
  render/json.c render/page.c render/page_data.c render/page_history.c render/page_host.c render/sentences.c
  render/terminal.c render/text_diff.c render/text_findings.c render/text_host.c render/text_overhead.c
  render/text_parts.c render/text_report.c render/text_verdict.c
  assembly/coverage.c assembly/entry.c assembly/report.c
  export/folded.c export/perfetto.c export/pickle.c export/snapshot.c
  finding.c history.c host.c model.c verdict.c)
target_link_libraries(report PUBLIC trace_reader
  PRIVATE m Threads::Threads ${JANSSON_LIBRARY} ${LIBDW_LIBRARY} ${LIBSTDCXX_LIBRARY})

embed_page(report ${CMAKE_CURRENT_SOURCE_DIR}/page mt_page_template)
