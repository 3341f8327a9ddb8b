"""`nomp lsp`, driven over its standard input and output by pygls's client."""

import asyncio

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient
from support import COMMANDS

TEXT = """#include "size.h"
double f(double *a, double *b) {
  /* \U0001f600 */ double sum = 0;
#pragma nomp for redcue("sum", "+")
  for (int i = 0; i < SIZE; i++) sum += a[i];
#pragma nomp for stencil.sweep(j, i)
  for (int j = 0; j < SIZE; j++)
    for (int i = 0; i < SIZE; i++) b[j * SIZE + i] = sum;
#pragma nomp for
  for (int i = 1; i < SIZE; i++) a[i] += a[i - 1];
  /* \U0001f600 */ return b[0];
}
"""


class Editor:
    def __init__(self, file):
        self.client, self.published, self.version = LanguageClient("test", "1"), asyncio.Queue(), 1
        self.document = lsp.TextDocumentIdentifier(file.as_uri())
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )

    async def diagnostics(self):
        return {each.code: each for each in (await self.published.get()).diagnostics}

    async def edit(self, edit):
        self.version += 1
        document = lsp.VersionedTextDocumentIdentifier(self.version, self.document.uri)
        change = lsp.TextDocumentContentChangePartial(edit.range, edit.new_text)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))
        return await self.diagnostics()

    async def fix(self, diagnostic):
        params = lsp.CodeActionParams(self.document, diagnostic.range, lsp.CodeActionContext([diagnostic]))
        (action,) = await self.client.text_document_code_action_async(params)
        return await self.edit(*action.edit.changes[self.document.uri])

    async def completions(self, *position):
        params = lsp.CompletionParams(self.document, lsp.Position(*position))
        return {each.label: each for each in await self.client.text_document_completion_async(params)}

    async def hover(self, *position):
        found = await self.client.text_document_hover_async(
            lsp.HoverParams(self.document, lsp.Position(*position))
        )
        return found and found.contents.value


def edit_session(file, text, actions):
    async def session():
        editor = Editor(file)
        await editor.client.start_io(str(COMMANDS / "nomp"), "lsp")
        try:
            await editor.client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
            editor.client.initialized(lsp.InitializedParams())
            item = lsp.TextDocumentItem(editor.document.uri, "c", 1, text)
            editor.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
            await asyncio.wait_for(actions(editor), 120)
        finally:
            await editor.client.shutdown_async(None)
            editor.client.exit(None)
            await editor.client.stop()

    asyncio.run(session())


def test_an_unsaved_c_file_gets_diagnostics_fixes_completion_and_hover(tmp_path):
    async def actions(editor):
        found = await editor.fix((await editor.diagnostics())["unknown-clause"])
        assert set(found) == {"sequential-kernel", "stale-host"}
        assert found["stale-host"].range.start == lsp.Position(10, 18)  # in UTF-16 units
        assert set(await editor.fix(found["stale-host"])) == {"sequential-kernel"}

        assert "update" in await editor.completions(3, 13)
        assert {"reduce", "sweep"} <= set(await editor.completions(3, 17))
        qualified = await editor.completions(5, 25)
        assert "reduce" not in qualified and qualified["sweep"].documentation.value
        assert qualified["sweep"].documentation.value in await editor.hover(5, 27)
        assert "any order" in await editor.hover(3, 19)
        assert await editor.hover(6, 3) == "Loop `j` runs in parallel."
        assert "iteration 2 reads `a[1]`" in await editor.hover(9, 3)
        assert await editor.hover(2, 13) is None

        first_line = lsp.Range(lsp.Position(0, 10), lsp.Position(0, 14))
        assert set(await editor.edit(lsp.TextEdit(first_line, "siz"))) == {"preprocessor"}
        editor.client.text_document_did_close(lsp.DidCloseTextDocumentParams(editor.document))
        assert await editor.diagnostics() == {}

    (tmp_path / "size.h").write_text("#define SIZE 100\n")
    edit_session(tmp_path / "my file.c", TEXT.replace("\n", "\r\n"), actions)


def test_a_domain_file_gets_them_too(tmp_path):
    async def actions(editor):
        assert await editor.fix((await editor.diagnostics())["unknown-step"]) == {}
        assert "split" in await editor.completions(2, 2)
        assert "unroll(" in await editor.hover(2, 4)

    edit_session(
        tmp_path / "mine.nomp", "domain mine\nannotation spread(i: loop) {\n  unrol(i)\n}\n", actions
    )
