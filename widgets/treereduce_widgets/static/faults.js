// The buttons that break things, for the run's view and the cluster's alike.
import { button, menuButton } from "./dom.js";

// The word for an engine under each fault.
export const STRUCK = {
  kill: "killed",
  power_cut: "no power",
  freeze: "frozen",
  isolate: "cut off",
  slow: "slow",
};

const ENGINE_FAULTS = [
  ["Cut power", "Cut power to engine", "power_cut"],
  ["Freeze", "Freeze engine", "freeze"],
  ["Thaw", "Thaw engine", "thaw"],
  ["Slow down 4×", "Slow down engine", "slow", 4],
  ["Full speed", "Full speed for engine", "slow", 1],
  ["Isolate", "Isolate engine", "isolate"],
  ["Heal", "Heal engine", "heal"],
];

export function engineButtons(shell, engine) {
  const item = ([text, name, fault, ...amount]) => {
    const label = `${name} ${engine}`;
    return [text, () => shell.command(label, "strike", fault, engine, ...amount), label];
  };
  const kill = button(...item(["Kill", "Kill engine", "kill"]));
  kill.classList.add("danger");
  return { kill, more: menuButton("", () => ENGINE_FAULTS.map(item), `More faults for engine ${engine}`) };
}

// A menu item, or the arguments of a button, that sends a command.
export const commandItem = (shell, label, ...command) => [label, () => shell.command(label, ...command)];

export function networkItems(shell, enginesUp) {
  return [
    commandItem(shell, "Split in two halves", "split", enginesUp.slice(Math.ceil(enginesUp.length / 2))),
    commandItem(shell, "Lose 10% of messages", "lose_messages", 0.1),
    commandItem(shell, "Lose 30% of messages", "lose_messages", 0.3),
    commandItem(shell, "Heal the network", "heal"),
  ];
}

export function upkeepItems(shell) {
  return [commandItem(shell, "Add engine", "add_engine"), commandItem(shell, "Reset", "reset")];
}
