"""Audit the images, group twins and patients, deal the groups to the splits, and balance."""

from cxrstack.config import Config
from cxrstack.data.audit.findings import audit, summary
from cxrstack.data.audit.picture_sheet import write_sheet
from cxrstack.data.dataset import Dataset, thumbnails_of
from cxrstack.data.sources.labels import class_order
from cxrstack.data.splits.balancing import balance, group
from cxrstack.files import read_json, write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.spreadsheet import write_csv
from cxrstack.terminal import say


def main(config: Config) -> None:
    images = artifacts.ingested()
    thumbnails = thumbnails_of(images, artifacts.store(config))
    grouped = group(images, thumbnails)
    dealt = balance(grouped, config.data, config.split)
    used = dealt[dealt.left_out == ""]
    classes = class_order(used.label, config.data)

    findings = audit(grouped, thumbnails, dealt)
    write_json(artifacts.AUDIT, findings)
    write_sheet(artifacts.AUDIT_SHEET, findings, images, thumbnails)
    say("\n".join([*summary(findings), f"Every file is named in {artifacts.AUDIT}."]))

    carried = used.filter(regex="^carried:").columns
    write_csv(
        artifacts.SPLIT, used[["path", "label", "group", "split", "image", "source", *carried]]
    )
    synthetic = read_json(artifacts.INGESTED)["synthetic"]
    Dataset.from_split(used, classes, config.split.balance != "none", synthetic).save(
        artifacts.DATASET
    )


run_stage(main)
