// The fields of the form for a new batch, and which of them each job has.

import { server } from "./api.js";

const TABLES = `One or several, as ${server.table_formats.join(", ")}.`;
const SHAPES = "GeoJSON, KML, KMZ, GPX, GML, a shapefile, GeoPackage, GeoParquet, TRACES XML, a table, or a zip of these.";

// Messages name fields by these labels: see wording.py. Column corrections are made for one `group` of files.
export const FIELDS = {
  samples: { kind: "file", label: "The lab's sheets", hint: TABLES, template: "samples.csv", group: "tables" },
  plots: { kind: "file", label: "Plot files", hint: SHAPES, group: "plots" },
  manifest: { kind: "file", label: "Manifest", hint: "A table of shipments with their claims, suppliers, genera and volumes, or TRACES statements.", template: "manifest.csv", group: "tables" },
  name: { kind: "text", label: "Name of the batch", hint: "Left empty, it is the file's name." },
  lab: { kind: "text", label: "Lab", hint: "Who measured the samples, where the sheet has no lab column." },
  watch: { kind: "text", label: "Origins to watch", hint: "Countries or regions, such as RU,BY" },
  a: { kind: "text", label: "Origin A", hint: "A country or region, such as Latvia" },
  b: { kind: "text", label: "Origin B", hint: "One or several, such as RU,BY" },
  budget: { kind: "number", label: "Budget", hint: "How many shipments you can have tested" },
  by: { kind: "select", label: "One origin for each", options: [["", "sample"], ["shipment", "shipment"], ["supplier", "supplier"]] },
  comparable_labs: { kind: "checkbox", label: "Comparable labs", hint: "Tick it if this lab's figures agree with the reference's. Otherwise another lab's elements are left out." },
  without_history: { kind: "checkbox", label: "Leave earlier batches out", hint: "Then no earlier sample, plot or result counts in this batch's tests." },
  alpha: { kind: "number", label: "Alpha", hint: "The share of honest shipments that may be rejected. Left empty, it is 0.05." },
  regions: { kind: "file", label: "Regions", hint: "Provinces or concessions that claims name, in any plot format." },
  columns: { kind: "file", label: "Column meanings", hint: "A table of header, means and unit, such as corrections that you saved." },
  bridge: { kind: "file", label: "Bridge", hint: "Samples measured by two labs, or as two materials." },
};

// A job `needs` one field of each list.
export const FORMS = {
  screen: {
    verb: "Screen",
    does: "Test samples against the origins that they claim, and check the paperwork. With no lab sheet, only the paperwork is checked.",
    needs: [["samples", "manifest"]],
    main: ["samples", "plots", "manifest", "name", "lab", "watch", "comparable_labs"],
    more: ["alpha", "regions", "columns", "bridge", "without_history"],
  },
  locate: {
    verb: "Locate",
    does: "Estimate where wood grew.",
    needs: [["samples"]],
    main: ["samples", "manifest", "by", "name", "lab", "comparable_labs"],
    more: ["regions", "columns", "bridge"],
  },
  compare: {
    verb: "Compare",
    does: "Weigh two origins against each other.",
    needs: [["samples"], ["a"], ["b"]],
    main: ["samples", "a", "b", "manifest", "name", "lab", "comparable_labs"],
    more: ["regions", "columns", "bridge"],
  },
  plan: {
    verb: "Plan",
    does: "Choose which shipments to sample.",
    needs: [["manifest"], ["budget"]],
    main: ["manifest", "plots", "budget", "watch", "name"],
    more: ["regions", "columns", "without_history"],
  },
};
