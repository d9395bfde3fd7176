// Answers questions about robots.txt files with the npm package robots-parser.
//
// It reads a JSON list of {file, agents, targets}. For each it prints one line,
// with a letter for each agent and target: D if that is disallowed, else A.
import { readFileSync } from "node:fs";
import robotsParser from "robots-parser";

const origin = "https://site.example";
for (const { file, agents, targets } of JSON.parse(readFileSync(0, "utf8"))) {
  const robots = robotsParser(`${origin}/robots.txt`, file);
  const answer = (agent, target) => (robots.isAllowed(origin + target, agent) ? "A" : "D");
  console.log(agents.flatMap((agent) => targets.map((target) => answer(agent, target))).join(""));
}
