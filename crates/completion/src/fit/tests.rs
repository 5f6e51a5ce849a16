use gengap_core::{ErrorKind, Record, Silent};
use gengap_linalg::Matrix;

use super::*;
use crate::learner::Errors;
use crate::settings::Solver;
use crate::synthetic::{assert_close, on_threads, ratings};
use crate::{Ratings, Recommender, complete};

const SGD: Solver = Solver::Sgd { lr: None, batch_size: None };

fn fixed(rank: usize, dropout: f64, ridge: f64) -> Settings {
    Settings { rank, dropout: Some(dropout), ridge: Some(ridge), ..Settings::default() }
}

/// With and without biases, and with and without priors.
fn every_model() -> [RatingSettings; 4] {
    [(true, Some(1.0)), (true, None), (false, Some(1.0)), (false, None)].map(
        |(biases, implicit_ridge)| RatingSettings { biases, implicit_ridge, ..Default::default() },
    )
}

fn run(
    [train, test]: &[Ratings; 2],
    settings: &Settings,
    own: &RatingSettings,
) -> (Recommender, Record) {
    let test = Some(test).filter(|test| !test.is_empty());
    complete((train, test), settings, own, &mut |_| Ok(()), &Silent).unwrap()
}

fn test_rmse(record: &Record) -> f64 {
    record.test.unwrap().scores.rmse.unwrap()
}

/// Each training rating's error without the factors, and each factor column's part.
fn parts(model: &Recommender, train: &Ratings) -> Vec<(f64, Vec<f64>)> {
    let of = |cell: &Cell| {
        let (user, item) = (cell.user as usize, cell.item as usize);
        let offset =
            |[users, items]: [&[f32]; 2]| model.mean + f64::from(users[user] + items[item]);
        let columns = model.factors.row(USERS, user).iter().zip(model.factors.row(ITEMS, item));
        let columns = columns.map(|(&u, &v)| f64::from(u) * f64::from(v)).collect();
        (model.biases().map_or(0.0, offset) - cell.value, columns)
    };
    train.cells.iter().map(of).collect()
}

#[test]
fn the_loss_over_all_masks_is_the_mse_plus_lambda_times_the_penalty() {
    let (data, rank, p) = (ratings([9, 7], 0.7, 0.3, |y| 3.0 + y), 4, 0.3);
    for biases in [false, true] {
        let own = RatingSettings { biases, implicit_ridge: None, ..Default::default() };
        let (model, record) = run(&data, &fixed(rank, p, 0.0), &own);
        let parts = parts(&model, &data[0]);
        let mse = |weight: &dyn Fn(usize) -> f64| {
            let error = |(offset, columns): &(f64, Vec<f64>)| {
                offset + (0..rank).map(|column| weight(column) * columns[column]).sum::<f64>()
            };
            parts.iter().map(|part| error(part).powi(2)).sum::<f64>() / parts.len() as f64
        };
        let over_masks = (0..1_u32 << rank).map(|mask| {
            let kept = mask.count_ones() as i32;
            let chance = (1.0 - p).powi(kept) * p.powi(rank as i32 - kept);
            chance * mse(&|column| f64::from(mask >> column & 1) / (1.0 - p))
        });
        let expected: f64 = over_masks.sum();
        let penalty = record.value("dropout_penalty").unwrap();
        assert_close(mse(&|_| 1.0) + p / (1.0 - p) * penalty, expected, 1e-5);
        assert_close(record.history.last().unwrap().loss, expected, 1e-5);
    }
}

#[test]
fn no_sweep_raises_the_objective() {
    let data = ratings([40, 30], 0.3, 0.5, |y| 3.0 + y);
    for own in every_model() {
        for (rank, dropout, ridge) in
            [(3, 0.0, 0.0), (8, 0.4, 0.0), (20, 0.2, 4.0), (40, 0.0, 0.05)]
        {
            let settings = Settings { epochs: Some(25), ..fixed(rank, dropout, ridge) };
            let losses: Vec<f64> =
                run(&data, &settings, &own).1.history.iter().map(|e| e.loss).collect();
            let never_rises = losses.windows(2).all(|pair| pair[1] <= pair[0] * (1.0 + 1e-5));
            assert!(never_rises && losses[24] < losses[0], "{own:?} {settings:?}: {losses:?}");
        }
    }
}

#[test]
fn the_factors_solve_the_normal_equations_in_the_ratings_own_units() {
    let (data, rank, p, ridge) = (ratings([12, 10], 0.8, 0.3, |y| 50.0 + 10.0 * y), 3, 0.2, 15.0);
    let own = RatingSettings { bias_ridge: Some(2.0), implicit_ridge: None, ..Default::default() };
    let (model, record) =
        run(&data, &Settings { epochs: Some(400), ..fixed(rank, p, ridge) }, &own);
    let (parts, lambda) = (parts(&model, &data[0]), p / (1.0 - p));
    let (factors, biases) = (&model.factors, model.biases().unwrap());
    let mut gradients: Vec<f64> = factors.left().iter().map(|&u| ridge * f64::from(u)).collect();
    let mut bias_gradients: Vec<f64> = biases[USERS].iter().map(|&b| 2.0 * f64::from(b)).collect();
    let mut objective = 0.0;
    for (cell, (offset, columns)) in data[0].cells.iter().zip(&parts) {
        let (user, error) = (cell.user as usize, offset + columns.iter().sum::<f64>());
        for (column, &v) in factors.row(ITEMS, cell.item as usize).iter().enumerate() {
            gradients[user * rank + column] += (error + lambda * columns[column]) * f64::from(v);
        }
        bias_gradients[user] += error;
        objective += error * error + lambda * columns.iter().map(|part| part * part).sum::<f64>();
    }
    assert!(
        gradients.iter().chain(&bias_gradients).all(|derivative| derivative.abs() < 0.02),
        "{gradients:?}"
    );
    let squares =
        |sides: [&[f32]; 2]| sides.concat().iter().map(|&x| f64::from(x * x)).sum::<f64>();
    objective += ridge * squares([factors.left(), factors.right()]) + 2.0 * squares(biases);
    assert_close(record.history[399].loss, objective / parts.len() as f64, 1e-5);
}

#[test]
fn the_priors_converge_to_the_ridge_regression_on_who_rated_what() {
    let ([train, _], shape) = (ratings([14, 9], 0.6, 0.3, |y| y), [14, 9]);
    let own = RatingSettings { implicit_ridge: Some(0.7), ..Default::default() };
    let (cells, settings) = (train.cells.iter().copied(), fixed(2, 0.0, 1.0));
    let mut fit = Fit::new(shape, cells, std::iter::empty(), train.ends(), (&settings, &own));
    (0..60).for_each(|_| fit.refresh_prior(USERS));

    let mut n = Matrix::zeros(shape[USERS], shape[ITEMS]);
    for (user, item, _) in fit.ratings[USERS].entries() {
        let count = fit.ratings[USERS].count(user as usize) as f64;
        n[(user as usize, item as usize)] = count.sqrt().recip();
    }
    // Two factor columns, and the bias.
    let u = Matrix::from_fn(shape[USERS], 3, |row, lane| fit.vectors[USERS].row(row)[lane].into());
    let mut gram = n.transposed_times(&n);
    (0..shape[ITEMS]).for_each(|at| gram[(at, at)] += 0.7);
    let wanted = n.times(&gram.solve_positive_definite(&n.transposed_times(&u)).unwrap());
    let means = &fit.priors.as_ref().unwrap().0[USERS].means;
    for (row, lane) in (0..shape[USERS]).flat_map(|row| (0..3).map(move |lane| (row, lane))) {
        assert!((f64::from(means.row(row)[lane]) - wanted[(row, lane)]).abs() < 1e-5);
    }
}

#[test]
fn strips_of_lanes_change_no_bit() {
    let [train, _] = ratings([14, 9], 0.6, 0.3, |y| y);
    let [narrow, uneven, whole] = [16, 32, 48].map(|lanes| {
        let (cells, settings) =
            (train.cells.iter().copied(), (&fixed(40, 0.0, 1.0), &every_model()[0]));
        let mut fit = Fit::new([14, 9], cells, std::iter::empty(), train.ends(), settings);
        fit.priors.as_mut().unwrap().1 = Scratch::with_strips(14, lanes);
        (0..3).for_each(|_| fit.sweep(Strength { dropout: 0.1, ridge: 1.0 }, 1.5));
        fit.weights().factors
    });
    assert!(narrow == whole && uneven == whole);
}

#[test]
fn a_whole_batch_of_sgd_is_one_gradient_step_under_one_mask() {
    let (data, rank, lr) = (ratings([6, 5], 0.9, 0.3, |y| 3.0 + y), 6, 0.2);
    let solver = Solver::Sgd { lr: Some(lr), batch_size: Some(1000) };
    let settings = Settings { solver, epochs: Some(1), ..fixed(rank, 0.5, 0.0) };
    let mut start = None;
    let mut keep = |weights: &Weights| {
        start = Some(weights.factors.clone());
        Ok(())
    };
    let (model, _) =
        complete((&data[0], None), &settings, &every_model()[3], &mut keep, &Silent).unwrap();
    let [left, right] = start.unwrap();
    let has_moved = |column: usize| (model.factors.left()[column] - left[column]).abs() > 1e-7;
    let mask: Vec<f32> = (0..rank).map(|column| 2.0 * f32::from(has_moved(column))).collect();
    assert!(mask.contains(&0.0) && mask.contains(&2.0), "{mask:?}");

    let mut wanted = left.clone();
    for cell in &data[0].cells {
        let (u, v) = (cell.user as usize * rank, cell.item as usize * rank);
        let prediction: f32 = (0..rank).map(|j| mask[j] * left[u + j] * right[v + j]).sum();
        let derivative = 2.0 * (prediction - cell.value as f32) / data[0].len() as f32;
        (0..rank).for_each(|j| wanted[u + j] -= lr as f32 * derivative * mask[j] * right[v + j]);
    }
    assert!(model.factors.left().iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5));
}

#[test]
fn sgd_nears_the_optimum_that_als_finds() {
    let data = ratings([50, 40], 0.5, 0.3, |y| 3.0 + y);
    let objective = |solver| {
        let settings = Settings { solver, ..fixed(6, 0.2, 2.0) };
        let (model, record) = run(&data, &settings, &every_model()[1]);
        let parts = parts(&model, &data[0]);
        let squares = parts.iter().map(|(offset, all)| (offset + all.iter().sum::<f64>()).powi(2));
        squares.sum::<f64>() / parts.len() as f64 + 0.25 * record.value("dropout_penalty").unwrap()
    };
    assert_close(objective(SGD), objective(Solver::Als), 0.1);
}

#[test]
fn too_high_a_rate_is_reported() {
    let [train, _] = ratings([20, 20], 0.5, 0.3, |y| y);
    let solver = Solver::Sgd { lr: Some(1e3), batch_size: None };
    let (settings, own) = (Settings { solver, ..fixed(4, 0.0, 0.0) }, RatingSettings::default());
    let error = complete((&train, None), &settings, &own, &mut |_| Ok(()), &Silent).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Diverged);
}

#[test]
fn the_defaults_suit_any_scale_and_any_noise() {
    let settings = Settings { may_lower_rank: true, ..Settings::default() };
    let own = RatingSettings::default();
    // Clipping to the training ratings' range must not be what is measured.
    let error = |noise, unit: f64, offset: f64| {
        let range = Some([offset - 20.0 * unit, offset + 20.0 * unit]);
        let data = ratings([60, 50], 0.4, noise, |y| offset + unit * y);
        test_rmse(&run(&data, &settings, &RatingSettings { range, ..own }).1) / unit
    };
    let plain = error(0.5, 1.0, 3.0);
    assert!(plain < 0.62, "{plain}");
    for (unit, offset) in [(1e-6, 0.0), (20.0, -50.0), (1e6, 1e12)] {
        assert_close(error(0.5, unit, offset), plain, 0.01);
    }
    assert!(error(0.01, 1.0, 3.0) < 0.02);
    assert!(error(0.0, 1.0, 3.0) < 0.005);
}

#[test]
fn the_search_finds_that_more_dropout_wants_much_less_ridge() {
    let (data, own) = (ratings([120, 100], 0.1, 0.05, |y| 3.0 + y), RatingSettings::default());
    let [both, ridge_alone] = [None, Some(0.0)]
        .map(|dropout| run(&data, &Settings { dropout, ..Settings::default() }, &own).1);
    let errors = [&both, &ridge_alone].map(test_rmse);
    assert!(errors[0] < 0.95 * errors[1], "{errors:?} {:?}", both.validation);
    assert!(both.completion.unwrap().ridge < 0.3 * ridge_alone.completion.unwrap().ridge);
}

#[test]
fn a_clearly_lower_rank_is_found_only_where_it_is_left_open() {
    let (data, own) = (ratings([80, 60], 0.3, 0.1, |y| 3.0 + y), RatingSettings::default());
    let [(whole, worse), (cut, better)] = [false, true].map(|may_lower_rank| {
        run(&data, &Settings { may_lower_rank, ..Settings::default() }, &own)
    });
    assert_eq!([whole.factors.rank(), cut.factors.rank()], [30, 2]);
    assert!(test_rmse(&better) < test_rmse(&worse));
    assert_eq!(better.validation.iter().find(|tried| tried.chosen).unwrap().settings["rank"], 2.0);
}

#[test]
fn the_test_ratings_decide_nothing_and_the_choice_can_be_typed_back() {
    let (data, own) = (ratings([30, 25], 0.5, 0.5, |y| y), RatingSettings::default());
    let (model, record) = run(&data, &Settings::default(), &own);
    let alone = [data[0].clone(), Ratings::new()];
    assert_eq!(run(&alone, &Settings::default(), &own).0.factors, model.factors);
    let chosen = record.completion.unwrap();
    assert_eq!(
        run(&alone, &fixed(30, chosen.dropout, chosen.ridge), &own).0.factors,
        model.factors
    );
    let best = record.validation.iter().find(|candidate| candidate.chosen).unwrap();
    assert!(record.validation.iter().all(|other| other.scores.loss >= best.scores.loss));
}

#[test]
fn the_record_scores_what_the_model_predicts_for_strangers_too() {
    let mut data = ratings([20, 15], 0.6, 0.5, |y| 3.0 + y);
    for (user, item) in [("new", "i1"), ("u1", "new"), ("new", "new"), ("u2", "newer")] {
        data[1].push(user, item, 4.0).unwrap();
    }
    for own in every_model() {
        let (model, record) = run(&data, &fixed(3, 0.1, 1.0), &own);
        for (ratings, recorded) in data.iter().zip([record.train, record.test]) {
            let errors: Errors = ratings.iter().map(|(u, i, y)| model.predict(u, i) - y).collect();
            let (found, wanted) = (recorded.unwrap().scores, errors.scores(1.0).unwrap());
            assert_close(found.rmse.unwrap(), wanted.rmse.unwrap(), 1e-5);
            assert_close(found.mae.unwrap(), wanted.mae.unwrap(), 1e-5);
        }
        let summary = record.completion.unwrap();
        assert_eq!([summary.unseen_users, summary.unseen_items], [2, 3]);
        assert_eq!(model.predict("new", "new"), model.mean);
    }
}

#[test]
fn degenerate_ratings_give_finite_answers() {
    let mut one = Ratings::new();
    one.push("a", "b", 4.0).unwrap();
    let equal = |value| ratings([12, 9], 0.9, 0.0, move |_| value);
    let cases = [[one, Ratings::new()], equal(3.0), equal(0.0), ratings([4, 3], 0.9, 0.1, |y| y)];
    for (data, own) in cases.iter().flat_map(|data| every_model().map(|own| (data, own))) {
        let chosen = Settings { rank: 20, ..Settings::default() };
        for settings in
            [chosen, fixed(20, 0.0, 0.0), Settings { solver: SGD, epochs: Some(5), ..chosen }]
        {
            let (model, record) = run(data, &settings, &own);
            let [low, high] = data[0].ends();
            assert!(data[0].iter().all(|(u, i, _)| (low..=high).contains(&model.predict(u, i))));
            assert!(record.train.unwrap().scores.loss.is_finite());
            assert!(record.value("weighted_trace_norm").is_some());
        }
    }
}

#[test]
fn both_solvers_repeat_bit_for_bit_at_any_number_of_threads() {
    let data = ratings([150, 60], 0.4, 0.5, |y| y);
    for solver in [Solver::Als, Solver::Sgd { lr: None, batch_size: Some(1500) }] {
        let settings = Settings { rank: 6, solver, epochs: Some(3), ..Settings::default() };
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let (model, mut record) =
                on_threads(threads, || run(&data, &settings, &every_model()[0]));
            record.history.iter_mut().for_each(|epoch| epoch.seconds = 0.0);
            (model.factors, model.biases, record)
        });
        assert!(one == two && one == five, "{solver:?}");
    }
}
