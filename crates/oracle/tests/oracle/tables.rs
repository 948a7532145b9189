use tenrill_oracle::prelude::*;

const STRING: DType = DType::String;

fn table(g: &Builder, op: &str, key: DType, value: DType) -> Value {
    g.op(op).attr("key_dtype", key).attr("value_dtype", value).output()
}

fn keys(dtype: DType, numbers: &[i64]) -> Input {
    let texts: Vec<_> = numbers.iter().map(|number| format!("key {number:020}")).collect();
    if dtype == STRING { strings(&[texts.len()], &texts) } else { vector(numbers).of(dtype) }
}

#[test]
fn fixed_tables() {
    let pairs = [(STRING, I64), (STRING, STRING), (STRING, DType::Bool), (I64, F64), (I64, STRING), (I32, F32)];
    for ((key, value), version) in pairs.into_iter().zip(["V2", ""].into_iter().cycle()) {
        let (g, op) = (graph(), |name| format!("{name}{version}"));
        let table = table(&g, &op("HashTable"), key, value);
        let fill = |name, numbers: &[i64]| {
            g.op(&op(name)).input(table).input(keys(key, numbers)).input(random(value, &[numbers.len()])).node()
        };
        let (initialize, other) = (fill("InitializeTable", &[5, -1, 7]), fill("LookupTableImport", &[1]));
        let wanted = keys(key, &[7, 0, 5, 7]).shaped(&[2, 2]);
        let found = g.op(&op("LookupTableFind")).input(table).input(wanted).input(random(value, &[])).output();
        let (size, insert) = (g.apply(&op("LookupTableSize"), &[table]), fill("LookupTableInsert", &[1]));
        let mut sessions = g.sessions();
        sessions.run().fetch(found).fails();
        sessions.run().fetch(size).check();
        sessions.run().target(initialize).check();
        sessions.run().target(initialize).check();
        sessions.run().target(other).fails();
        sessions.run().target(insert).fails();
        sessions.run().fetch(found).fetch(size).check();
    }
}

#[test]
fn bad_entries_fail() {
    let entries: [(Input, Input); 4] = [
        ([1i64, 1].into(), [2i64, 3].into()),
        ([1i64, 1].into(), [2i64, 2].into()),
        ([1i64, 2].into(), [2i64].into()),
        ([1i64].into(), [2f32].into()),
    ];
    for (keys, values) in entries {
        let g = graph();
        let table = table(&g, "HashTableV2", I64, I64);
        let import = g.op("LookupTableImportV2").input(table).input(keys).input(values).node();
        g.sessions().run().target(import).agrees();
    }
}

#[test]
fn mutable_tables() {
    for (key, value, row) in [(STRING, F32, &[][..]), (I64, STRING, &[]), (I32, I32, &[3]), (STRING, I64, &[2])] {
        let g = graph();
        let node = match row {
            [len] => g.op("MutableHashTableOfTensorsV2").attr("value_shape", shape(&[*len as i64])),
            _ => g.op("MutableHashTableV2"),
        };
        let table = node.attr("key_dtype", key).attr("value_dtype", value).output();
        let (given, values) = (g.placeholder(key), g.placeholder(value));
        let change = |op| g.op(op).input(table).input(given).input(values).node();
        let (insert, import) = (change("LookupTableInsertV2"), change("LookupTableImportV2"));
        let remove = g.op("LookupTableRemoveV2").input(table).input(given).node();
        let rows = |count: usize| random(value, &[&[count], row].concat());
        let find = |default| {
            g.op("LookupTableFindV2").input(table).input(keys(key, &[0, 1, 2, 3, 4, 5])).input(default).output()
        };
        let state = [find(random(value, row)), find(rows(6)), g.apply("LookupTableSizeV2", &[table])];
        let export = g.op("LookupTableExportV2").input(table).attr("Tkeys", key).attr("Tvalues", value).outputs();
        let mut sessions = g.sessions();
        for (op, numbers) in
            [(insert, &[1, 2, 1][..]), (insert, &[3, 4, 5]), (remove, &[1, 0, 3]), (insert, &[1]), (import, &[4])]
        {
            sessions.run().feed(given, keys(key, numbers)).feed(values, rows(numbers.len())).target(op).check();
            sessions.run().fetch_all(state).check();
        }
        sessions.run().fetch_all(export).check();
        sessions.run().feed(given, keys(key, &[1, 2])).feed(values, rows(3)).target(insert).fails();
    }
}

#[test]
fn many_keys_are_found_in_parallel() {
    let g = graph();
    let table = table(&g, "HashTableV2", I64, F32);
    let import = g.op("LookupTableImportV2").input(table).input(iota(&[5000]).of(I64)).input(f32s(&[5000])).node();
    let found =
        g.op("LookupTableFindV2").input(table).input(i64s(&[9000]).range(0, 6000)).input(0f32).after(import).output();
    g.sessions().run().fetch(found).check();
}

#[test]
fn tables_are_shared_by_name() {
    let g = graph();
    let named = |value| {
        g.op("MutableHashTableV2").attr("shared_name", "t").attr("key_dtype", I64).attr("value_dtype", value).output()
    };
    let insert = g.op("LookupTableInsertV2").input(named(F32)).input([1i64]).input([2f32]).node();
    let [shared, private, clashing] = [named(F32), table(&g, "MutableHashTableV2", I64, F32), named(I64)]
        .map(|table| g.apply("LookupTableSizeV2", &[table]));
    let mut sessions = g.sessions();
    sessions.run().target(insert).check();
    sessions.run().fetch(shared).fetch(private).check();
    sessions.run().fetch(clashing).fails();
}

#[test]
fn text_files() {
    const LINE: i32 = -2;
    const NUMBER: i32 = -1;
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        // Contents, key, value, lines to read.
        ("1\n2\n3\n", (STRING, LINE), (I64, NUMBER), -1),
        ("1\r\n2\r\r\n3", (STRING, LINE), (I64, NUMBER), -1),
        ("\u{feff}1\n2 \n", (STRING, LINE), (I64, NUMBER), -1),
        ("1\n2\n3\n", (I64, NUMBER), (STRING, LINE), 2),
        (" 3 \n+1\n", (I64, LINE), (I64, NUMBER), -1),
        ("x,1,2.5\ny,2,-1e3,\nz,3,inf\n", (I64, 1), (F32, 2), -1),
        ("1,\n2,b\n", (STRING, 0), (STRING, 1), -1),
        ("1\n2\n", (STRING, LINE), (I64, NUMBER), 3),
        ("1\n\n2\n", (STRING, LINE), (I64, NUMBER), -1),
        ("1\n1\n", (STRING, LINE), (I64, NUMBER), -1),
        ("1,2\n3\n", (STRING, 0), (I32, 1), -1),
        ("1,two\n", (STRING, 0), (I32, 1), -1),
        ("1\n", (STRING, NUMBER), (STRING, LINE), -1),
        ("", (STRING, LINE), (I64, NUMBER), -1),
    ];
    for (number, (contents, (key, key_index), (value, value_index), lines)) in cases.into_iter().enumerate() {
        let (g, path) = (graph(), folder.path().join(number.to_string()));
        std::fs::write(&path, contents).unwrap();
        let table = table(&g, "HashTableV2", key, value);
        let initialize = g.op("InitializeTableFromTextFileV2").input(table).input(path.to_str().unwrap());
        let initialize =
            initialize.attr("key_index", key_index).attr("value_index", value_index).attr("vocab_size", lines);
        let initialize = initialize.attr("delimiter", ",").attr("offset", 1).node();
        let wanted: Input = if key == STRING { ["1", "2", "3"].into() } else { [1i64, 2, 3].into() };
        let found =
            g.op("LookupTableFindV2").input(table).input(wanted).input(random(value, &[])).after(initialize).output();
        g.sessions().run().fetch(found).agrees();
    }
}

#[test]
fn anonymous_tables_are_new_in_each_run() {
    let ops = ["AnonymousHashTable", "AnonymousMutableHashTable", "AnonymousMutableHashTableOfTensors"];
    for op in ops.into_iter().chain(["AnonymousMutableDenseHashTable"]) {
        let (g, row) = (graph(), if op.ends_with("Tensors") { &[2][..] } else { &[] });
        let node = g.op(op).attr("key_dtype", I64).attr("value_dtype", F32);
        let node = if op.contains("Dense") { node.input(-1i64).input(-2i64) } else { node };
        let table = if row.is_empty() { node } else { node.attr("value_shape", shape(&[2])) }.output();
        let (new, fill) = (g.placeholder(I64), if op == ops[0] { "InitializeTableV2" } else { "LookupTableInsertV2" });
        let filled = g.op(fill).input(table).input(new).input(f32s(&[&[2], row].concat())).node();
        let found = g.op("LookupTableFindV2").input(table).input([1i64, 2, 3]).input(f32s(row)).after(filled).output();
        let mut sessions = g.sessions();
        sessions.run().feed(new, [1i64, 2]).fetch(found).check();
        sessions.run().feed(new, [3i64, 2]).fetch(found).check();
    }
}

#[test]
fn dense_tables_lay_out_their_buckets_as_tensorflows_do() {
    for (key, value, width) in [(I64, F32, 1), (STRING, I64, 1), (I32, I32, 1), (I64, I64, 2), (STRING, F32, 2)] {
        let (g, row) = (graph(), if width == 1 { &[][..] } else { &[2] });
        let of = |numbers: &[i64], batch: &[usize]| {
            let repeated: Vec<_> =
                numbers.iter().flat_map(|&number| [number, number + 5].into_iter().take(width)).collect();
            keys(key, &repeated).shaped(&[batch, row].concat())
        };
        let rows = |numbers: &[i64]| of(numbers, &[numbers.len()]);
        let new_table = || {
            (g.op("MutableDenseHashTableV2").input(of(&[-1], &[])).input(of(&[-2], &[])).attr("value_dtype", value))
                .attr("value_shape", shape(&[2][..row.len()]))
                .attr("initial_num_buckets", 4)
                .output()
        };
        let (table, copy) = (new_table(), new_table());
        let insert = |numbers: &[i64]| {
            let values = random(value, &[&[numbers.len()], row].concat());
            g.op("LookupTableInsertV2").input(table).input(rows(numbers)).input(values).node()
        };
        let find = |table| {
            g.op("LookupTableFindV2").input(table).input(rows(&[8, 3, 99, 40])).input(random(value, row)).output()
        };
        let remove = g.op("LookupTableRemoveV2").input(table).input(rows(&[8, 77])).node();
        let changes = [insert(&[0, 8]), insert(&[16, 3, 8, -9, 5]), remove, insert(&[40])];
        let exported = g.op("LookupTableExportV2").input(table).attr("Tkeys", key).attr("Tvalues", value).outputs();
        let import = g.op("LookupTableImportV2").input(copy).input(exported[0]).input(exported[1]).node();
        let views = [table, copy].map(|table| [find(table), g.apply("LookupTableSizeV2", &[table])]);
        let special = [insert(&[-1]), insert(&[-2])];
        let mut sessions = g.sessions();
        for change in changes {
            sessions.run().target(change).check();
            sessions.run().fetch_all(views[0]).fetch(exported[0]).check();
        }
        sessions.run().target(import).check();
        sessions.run().fetch_all(views[1]).check();
        special.into_iter().for_each(|insert| drop(sessions.run().target(insert).fails()));
    }
}

#[test]
fn dense_tables_check_their_settings() {
    let g = graph();
    let dense = |deleted: i64| g.op("MutableDenseHashTableV2").input(0i64).input(deleted).attr("value_dtype", F32);
    let wrong = [dense(0), dense(1).attr("initial_num_buckets", 12), dense(1).attr("max_load_factor", 1.5)];
    let sizes = wrong.map(|table| g.apply("LookupTableSizeV2", &[table.output()]));
    let mut sessions = g.sessions();
    sizes.into_iter().for_each(|size| drop(sessions.run().fetch(size).fails()));

    let g = graph();
    let old = g.op("MutableDenseHashTable").input(0i64).attr("value_dtype", F32).output();
    let insert = g.op("LookupTableInsert").input(old).input([4i64]).input([1.5f32]).node();
    let found = g.op("LookupTableFind").input(old).input([4i64, 5]).input(0f32).after(insert).output();
    g.sessions().run().fetch(found).expect([[1.5f32, 0.0]]);
}
