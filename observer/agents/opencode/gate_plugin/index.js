// Pulse's gate, in the OpenCode servers that Pulse starts. OpenCode calls the hook after the user's own rules,
// and never for a call that they deny. The message tells the gate's requests from OpenCode's own prompts.
export default {
  id: "pulse.gate",
  async setup(context) {
    // A command of the session may start the shared service, which then inherits this plugin.
    if (process.argv.includes("--service")) return;
    await context.permission.hook("evaluate", (check) => {
      if (check.effect === "allow") {
        check.effect = "ask";
        check.message = "pulse.gate";
      }
    });
    // OpenCode offers an MCP server's tools a moment after it has connected, and only a plugin can see when.
    let tries = 100;
    await context.session.hook("prompt", async () => {
      while (tries-- > 0 && !(await context.tool.list()).some(({ name }) => name.endsWith("ask_agent")))
        await new Promise((done) => setTimeout(done, 50));
    });
  },
};
