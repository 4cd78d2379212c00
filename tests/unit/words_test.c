/* What people type, and what they are shown. */
#include "base/words.h"
#include "report/render/terminal.h"
#include "tools/arguments.h"
#include "vgpu/cards.h"

#include <criterion/criterion.h>

static uint64_t parsed(const char *text) {
    uint64_t bytes;
    return mt_parse_size("--memory", text, &bytes) ? 0 : bytes;
}

Test(words, sizes_are_read_as_people_write_them) {
    cr_assert_eq(parsed("24GiB"), UINT64_C(24) << 30);
    cr_assert_eq(parsed("24G"), UINT64_C(24) << 30);
    cr_assert_eq(parsed("24gi"), UINT64_C(24) << 30);
    cr_assert_eq(parsed("22.5 GB"), 22500000000);
    cr_assert_eq(parsed("500MiB"), 500 << 20);
    cr_assert_eq(parsed("4096B"), 4096);
    cr_assert_eq(parsed("25769803776"), UINT64_C(24) << 30);
    const char *const refused[] = {"",        "GiB",  "0",      "-1G",       "1e9", "0x10", "nan",
                                   "24 gigs", "1,5G", "1.2.3G", "99999999T", "24",  "0.5",  "81920"};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        cr_assert_eq(parsed(refused[i]), 0, "%s", refused[i]);
}

Test(words, sizes_are_shown_in_binary_units) {
    cr_assert_str_eq(mt_size(1023).text, "1023 B");
    cr_assert_str_eq(mt_size(1536).text, "1.5 KiB");
    cr_assert_str_eq(mt_size(UINT64_C(3) << 29).text, "1.50 GiB");
    cr_assert_str_eq(mt_size(UINT64_MAX).text, "16.00 EiB");
}

Test(words, cards_are_found_by_any_usual_spelling) {
    const char *const spellings[][2] = {
        {"RTX 4090", "rtx4090"},    {"NVIDIA GeForce RTX 3090", "rtx3090"}, {"H100-80GB", "h100"},
        {"A100 80GB", "a100-80gb"}, {"NVIDIA A100-SXM4-40GB", "a100-40gb"}, {"RTX A6000", "a6000"},
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        cr_assert_str_eq(vgpu_find_card(spellings[i][0])->name, spellings[i][1]);
    cr_assert_null(vgpu_find_card("a100"), "it could be either");
    cr_assert_null(vgpu_find_card("409"));
    cr_assert_null(vgpu_find_card("--"));
}

Test(words, the_users_text_cannot_drive_the_terminal) {
    cr_assert_str_eq(mt_printable("a\033[2J\nb"), "a\\x1b[2J\\x0ab");
    cr_assert_str_eq(mt_printable("\xc2\x9b"), "\\xc2\\x9b");
    cr_assert_str_eq(mt_printable("modèle/模型"), "modèle/模型");
    cr_assert_str_eq(mt_valid_utf8("caf\xe9\n\xed\xa0\x80"), "caf\\xe9\n\\xed\\xa0\\x80");
    cr_assert_str_eq(mt_fitted("/home/someone/project/train.py", 22), ".../project/train.py");
}

Test(words, a_path_can_be_pasted_into_a_shell) {
    char out[64];
    cr_assert_str_eq(mt_shell_word("runs/a-1", out, sizeof out), "runs/a-1");
    cr_assert_str_eq(mt_shell_word("it's $HOME", out, sizeof out), "'it'\\''s $HOME'");
    cr_assert_str_eq(mt_shell_word("a\nb", out, sizeof out), "'a'$'\\x0a''b'");
}
