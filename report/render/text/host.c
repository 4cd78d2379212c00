/* The host's RAM. */
#include "report/model/host.h"
#include "report/render/sentences.h"
#include "report/render/text/parts.h"

#include <inttypes.h>

enum { NOTES_SHOWN = 3, PROCESSES_SHOWN = 6 };

void mt_put_host_in_brief(const mt_terminal *terminal, const mt_report *report) {
    const mt_host *host = report->host;
    const char *text = mt_format("%s.", mt_host_headline(report)), *startup = mt_startup_sentence(host);
    if (startup)
        text = mt_format("%s %s", text, startup);
    const mt_site_row *top = host->tensors.sites.items;
    if (top && top->bytes >= host->peak.total / 50 && !mt_is_cpu(report->lead))
        text = mt_format("%s Of %s in tensors, %s is from %s.", text, mt_size_words(host->tensors.bytes),
                         mt_size_words(top->bytes), mt_location_words(&top->site.at));
    mt_put_paragraph(terminal, MT_PLAIN, text);
}

static void put_part(const mt_terminal *terminal, const char *name, int64_t bytes, int64_t total) {
    if (bytes > 0)
        mt_put_share_row(terminal, bytes, name, total, total);
}

static void put_processes(const mt_terminal *terminal, const mt_host *host) {
    mt_put_heading(terminal, "Processes, with the most that each held alone");
    for (size_t i = 0; i < host->processes.count && i < PROCESSES_SHOWN; i++) {
        const mt_host_process *process = &host->processes.items[i];
        const char *rank = process->rank == MT_UNKNOWN ? "" : mt_format(", rank %" PRId64, process->rank);
        const char *growth = process->unexplained_growth
                                 ? mt_format(", %s more a step that no tensor explains",
                                             mt_size_words(process->unexplained_growth))
                                 : "";
        mt_put_named_row(terminal, process->max_private, false, process->name,
                         mt_format(" (pid %" PRId64 "%s)%s", process->pid, rank, growth));
    }
    if (host->processes.count > PROCESSES_SHOWN)
        mt_put_paragraph(terminal, MT_DIM, mt_format("--json lists all %zu.", host->processes.count));
}

void mt_put_host(const mt_terminal *terminal, const mt_report *report, bool with_processes) {
    const mt_host *host = report->host;
    const mt_host_figures *peak = &host->peak;
    mt_put_paragraph(terminal, MT_BOLD,
                     mt_format("%s, on %s", mt_host_headline(report), host->hostname ? host->hostname : "?"));
    const char *startup = mt_startup_sentence(host);
    mt_put_paragraph(
        terminal, MT_PLAIN,
        mt_format("%s%s%s", startup ? startup : "", startup ? " " : "", mt_host_tensors_sentence(host)));
    for (size_t i = 0; i < host->notes.count && i < NOTES_SHOWN; i++)
        mt_put_paragraph(terminal, MT_PLAIN, host->notes.items[i]);
    fputc('\n', terminal->out);
    put_part(terminal, "anonymous", peak->anonymous, peak->total);
    put_part(terminal, "shared", peak->shared, peak->total);
    put_part(terminal, "pinned", peak->pinned, peak->total);
    if (peak->swap > 0)
        mt_put_named_row(terminal, peak->swap, false, "swap", ", besides");
    mt_put_paragraph(terminal, MT_DIM, mt_cache_sentence(host));
    mt_put_sites(terminal, &host->tensors.sites, false);
    mt_put_tensors(terminal, &host->tensors.tensors);
    if (with_processes)
        put_processes(terminal, host);
}
